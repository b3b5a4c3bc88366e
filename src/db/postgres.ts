import pg from "pg";
import { ConfigurationError, messageOf } from "../errors.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import { type Database, type Queryable, type Transaction, withCallbacks } from "./database.js";

const CHANNEL = "tidemark";

/** A replica that stalls inside a transaction loses its locks after this long, so it cannot block a takeover. */
const BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

function queryable(target: pg.Pool | pg.PoolClient): Queryable {
  return {
    query: async <Row>(text: string, values: readonly unknown[] = []) =>
      (await target.query({ text, values: [...values], types })).rows as Row[],
    script: async (text) => [await target.query({ text, types })].flat().flatMap((result) => result.rows),
  };
}

function settings(url: string): pg.ClientConfig {
  return { connectionString: url, application_name: "tidemark", connectionTimeoutMillis: 10_000, keepAlive: true };
}

export interface PostgresOptions {
  url: string;
  /** A direct connection for LISTEN, which does not pass through a transaction pooler. */
  listenUrl?: string;
  poolSize: number;
  log: Log;
}

export class PostgresDatabase implements Database {
  readonly embedded = false;
  readonly pool: pg.Pool;
  readonly query: Queryable["query"];
  readonly script: Queryable["script"];
  #listening: Loop | undefined;
  #listener: pg.Client | undefined;

  private constructor(private readonly options: PostgresOptions) {
    this.pool = new pg.Pool({ ...settings(options.url), max: options.poolSize });
    // A broken connection also fails the query that uses it, which is where it is handled.
    this.pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
    ({ query: this.query, script: this.script } = queryable(this.pool));
  }

  static async connect(options: PostgresOptions): Promise<PostgresDatabase> {
    for (const url of [options.url, options.listenUrl ?? options.url]) {
      if (!/^postgres(ql)?:\/\//.test(url)) {
        throw new ConfigurationError("A database URL must look like postgres://user:password@host:5432/name.");
      }
    }
    const db = new PostgresDatabase(options);
    try {
      await db.query("SELECT 1");
      return db;
    } catch (error) {
      await db.close();
      const where = URL.canParse(options.url) ? ` at ${new URL(options.url).host}` : "";
      throw new ConfigurationError(
        `Cannot connect to PostgreSQL${where}: ${messageOf(error)}. Check the database URL.`,
      );
    }
  }

  transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    return withCallbacks(async (run) => {
      const client = await this.pool.connect();
      let broken = false;
      try {
        await client.query(BEGIN);
        const result = await run(queryable(client));
        await client.query("COMMIT");
        return result;
      } catch (error) {
        await client.query("ROLLBACK").catch(() => {
          broken = true;
        });
        throw error;
      } finally {
        client.release(broken);
      }
    }, work);
  }

  async notify(payloads: readonly string[]): Promise<void> {
    await this.query("SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload", [CHANNEL, payloads]);
  }

  listen(receive: (payload: string) => void): void {
    const { url, listenUrl = url, log } = this.options;
    this.#listening = new Loop("listen", 1000, log, async () => {
      const fresh = this.#listener === undefined;
      const client = this.#listener ?? new pg.Client({ ...settings(listenUrl), query_timeout: 5000 });
      this.#listener = client;
      try {
        if (fresh) {
          client.on("error", () => {}).on("notification", ({ payload }) => receive(payload ?? ""));
          await client.connect();
        }
        // Listening again changes nothing on a live connection, and finds a dead one.
        await client.query(`LISTEN ${CHANNEL}`);
      } catch (error) {
        this.#listener = undefined;
        client.end().catch(() => {});
        throw error;
      }
    });
    this.#listening.start();
  }

  async close(): Promise<void> {
    await this.#listening?.stop();
    await Promise.all([this.#listener?.end(), this.pool.end()]);
  }
}
