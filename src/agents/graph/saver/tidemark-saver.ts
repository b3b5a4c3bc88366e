import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  getCheckpointId,
  type PendingWrite,
  type SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import type pg from "pg";
import { Connections } from "../../../platform/db/connections.js";
import { prepared, type Queryable } from "../../../platform/db/database.js";
import { DocumentReader, DocumentWriter, dropStoredParts, type NewParts } from "../../../platform/db/documents.js";
import { escapeText } from "../../../platform/db/lossless.js";
import { ConfigurationError } from "../../../platform/errors.js";
import { onceDone } from "../../../platform/lifecycle/once-done.js";
import { GraphTables } from "../../../storage/checkpoints/graph/rows.js";
import { storableCheckpoint, storableWrites } from "../values/storable.js";
import { CarryingEncoder, type LatestCheckpoints, latestCheckpoints } from "./carrying-encoder.js";
import { Decoder } from "./decoder.js";
import { RowSaver, type ThreadAccess } from "./row-saver.js";

/** The part of a PGlite that is used. */
export interface EmbeddedClient {
  query<Row>(text: string, values?: unknown[]): Promise<{ rows: Row[] }>;
  exec(text: string): Promise<unknown>;
}

export interface TidemarkSaverOptions {
  /** A PostgreSQL URL, a `pg.Pool` or a `PGlite`. Only a pool that it opens for a URL is closed by `close`. */
  database: string | pg.Pool | EmbeddedClient;
  /** It is created on first use. The default is `tidemark_saver`. */
  schema?: string;
  serde?: SerializerProtocol;
}

const FORMAT = 1;
const TABLES = ["graph_checkpoints", "graph_writes", "parts"];

/** Statements that are sent together are one transaction, so the lock lets any number of processes do this at once. */
function createTables(schema: string): string {
  const place = `thread_id text COLLATE "C" NOT NULL, run_id uuid, checkpoint_ns text COLLATE "C" NOT NULL,
    checkpoint_id text COLLATE "C" NOT NULL, body bytea NOT NULL`;
  return `
    SELECT pg_advisory_xact_lock(hashtext('${schema}'));
    CREATE SCHEMA IF NOT EXISTS ${schema};
    CREATE TABLE IF NOT EXISTS ${schema}.graph_checkpoints (
      ${place}, parent_id text COLLATE "C", root_id text COLLATE "C", PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id));
    CREATE TABLE IF NOT EXISTS ${schema}.graph_writes (
      ${place}, position bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, position));
    CREATE TABLE IF NOT EXISTS ${schema}.parts (
      thread_id text COLLATE "C", digest text COLLATE "C", body bytea NOT NULL, PRIMARY KEY (thread_id, digest));
    CREATE TABLE IF NOT EXISTS ${schema}.saver_format AS SELECT ${FORMAT} AS format;`;
}

function connect(database: TidemarkSaverOptions["database"]): Queryable & { close?(): Promise<void> } {
  if (typeof database === "string") return Connections.open({ connectionString: database });
  if (!("exec" in database)) return new Connections(database);
  return {
    query: async <Row>(text: string, values: readonly unknown[] = []) =>
      (await database.query<Row>(text, [...values])).rows,
    script: (text) => database.exec(text).then(() => []),
  };
}

/** Sets the schema up before the first statement. */
function whenReady(db: Queryable, schema: string): Queryable {
  const ready = onceDone(async () => {
    // Looking first lets a role that may not create tables use those that exist.
    const exists = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'saver_format'";
    if ((await db.query(exists, [schema.slice(1, -1)])).length === 0) await db.script(createTables(schema));
    const [row] = await db.query<{ format: number }>(`SELECT format FROM ${schema}.saver_format`);
    if (row?.format === FORMAT) return;
    throw new ConfigurationError(`The checkpoints in ${schema} were written by a newer release. Upgrade Tidemark.`);
  });
  return {
    query: (text, values) => ready().then(() => db.query(text, values)),
    script: (text) => ready().then(() => db.script(text)),
  };
}

/** A LangGraph checkpointer on PostgreSQL or PGlite that stores what a thread's checkpoints have in common once. */
export class TidemarkSaver extends RowSaver {
  readonly #db: Queryable;
  readonly #schema: string;
  readonly #client: ReturnType<typeof connect>;
  readonly #tables: GraphTables;
  readonly #latest: LatestCheckpoints = latestCheckpoints();

  constructor({ database, schema: name = "tidemark_saver", serde }: TidemarkSaverOptions) {
    if (!/^[a-z_][a-z0-9_]{0,62}$/.test(name) || name === "tidemark") {
      throw new ConfigurationError('schema must be up to 63 of a-z, 0-9 and _, and not a server\'s own, "tidemark".');
    }
    if (!database) throw new ConfigurationError("database must be a PostgreSQL URL, a pg.Pool or a PGlite.");
    const schema = `"${name}"`;
    const client = connect(database);
    const db = whenReady(client, schema);
    const tables = new GraphTables(schema);
    super(db, tables, serde);
    this.#tables = tables;
    this.#db = db;
    this.#schema = schema;
    this.#client = client;
  }

  /** Creates the tables now, and not on first use. */
  async setup(): Promise<void> {
    await this.#db.query("SELECT 1");
  }

  async close(): Promise<void> {
    await this.#client.close?.();
  }

  /** A first checkpoint has nothing to carry a channel over from, so as in other savers it holds only the new ones. */
  override async put(
    config: RunnableConfig,
    given: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const checkpoint = await storableCheckpoint(given, this.serde);
    if (getCheckpointId(config) || metadata.source === "fork") return super.put(config, checkpoint, metadata, {});
    const fresh = Object.entries(checkpoint.channel_values).filter(([name]) => Object.hasOwn(newVersions, name));
    return super.put(config, { ...checkpoint, channel_values: Object.fromEntries(fresh) }, metadata, newVersions);
  }

  override async putWrites(
    config: RunnableConfig,
    writes: PendingWrite[],
    taskId: string,
    taskPath?: string,
  ): Promise<void> {
    return super.putWrites(config, await storableWrites(writes, this.serde), taskId, taskPath);
  }

  async deleteThread(threadId: string): Promise<void> {
    const deletions = TABLES.map((table) => `${table} AS (DELETE FROM ${this.#schema}.${table} WHERE thread_id = $1)`);
    await this.#db.query(`WITH ${deletions.join(", ")} SELECT`, [escapeText(String(threadId))]);
  }

  /** Another process may delete the thread at any time, so no call counts on the parts that another has seen. */
  protected access(threadId: string): ThreadAccess {
    const [db, schema, key] = [this.#db, this.#schema, escapeText(threadId)];
    const writer = new DocumentWriter();
    const parts: NewParts = new Map();
    return {
      encoder: new CarryingEncoder(this.serde, (document) => writer.encode(document, parts), {
        threadId,
        latest: this.#latest,
        find: async (checkpoint_ns, checkpoint_id) =>
          (await this.#tables.select(db, { thread_id: threadId, checkpoint_ns, checkpoint_id, limit: 1 }))[0]?.body,
      }),
      decoder: new Decoder(this.serde, new DocumentReader(db, key, { schema })),
      insert: async (kind, row) => {
        await dropStoredParts(db, key, parts, schema);
        // In a fixed order, so that two calls which add the same parts cannot deadlock.
        const sql = `WITH thread AS (SELECT), parts AS (
          INSERT INTO ${schema}.parts
          SELECT $1, digest, substring($4::bytea FROM (sum(size) OVER (ORDER BY n) - size + 1)::int FOR size)
          FROM unnest($3::text[], $6::int[]) WITH ORDINALITY AS part (digest, size, n)
          ORDER BY digest ON CONFLICT DO NOTHING
        ) ${kind("$5")}`;
        // As one run of bytes, since a list of texts would have every quote in them escaped.
        const bodies = [...parts.values()].map((json) => Buffer.from(json));
        const sizes = bodies.map(({ length }) => length);
        await db.query(prepared(sql), [
          key,
          null,
          [...parts.keys()],
          Buffer.concat(bodies),
          JSON.stringify([row]),
          sizes,
        ]);
      },
    };
  }
}
