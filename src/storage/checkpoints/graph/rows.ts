// The rows that LangGraph's checkpoints and writes are stored as. A server and a checkpointer that is used alone have
// the same tables, in different schemas.

import { compress, compressedBody } from "../../../platform/db/compression.js";
import { prepared, type Queryable } from "../../../platform/db/database.js";
import type { DocumentNode } from "../../../platform/db/documents.js";
import { escapeText, fromBytes, unescapeText } from "../../../platform/db/lossless.js";
import type { JsonObject } from "../../../platform/json.js";

/** The serialiser's name for a value's type, and the value: as a document if it is JSON, and else in base64. */
export type StoredValue = [type: string, document: DocumentNode] | [type: string, base64: DocumentNode, "base64"];

export interface CheckpointBody {
  /** All of LangGraph's checkpoint but its id and its channels' values. */
  checkpoint: DocumentNode;
  metadata: StoredValue;
  channels: [name: string, value: StoredValue][];
}

/** What one call stored for a task. */
export interface WritesBody {
  task: string;
  path: string;
  writes: [index: number, channel: string, value: StoredValue][];
}

export interface Place {
  thread_id: string;
  checkpoint_ns: string;
  checkpoint_id: string;
}

export interface StoredCheckpoint extends Place {
  parent_id: string | null;
  body: CheckpointBody;
  /** In the order they were stored. */
  writes: WritesBody[];
}

export interface Selection extends Partial<Place> {
  /** Only those whose id is lower. */
  before?: string;
  /** Continues a listing. */
  after?: Place;
  limit: number;
}

type Row = Omit<StoredCheckpoint, "body" | "writes"> & { body: Uint8Array; writes: Uint8Array | null };

function fromRow(row: Row): StoredCheckpoint {
  return {
    thread_id: unescapeText(row.thread_id),
    checkpoint_ns: unescapeText(row.checkpoint_ns),
    checkpoint_id: unescapeText(row.checkpoint_id),
    parent_id: row.parent_id && unescapeText(row.parent_id),
    body: fromBytes(row.body),
    writes: row.writes ? fromBytes(row.writes) : [],
  };
}

/** A row for `insertCheckpoints` or `insertWrites`. */
export function toRow(keys: Record<string, string | undefined>, body: CheckpointBody | WritesBody): JsonObject {
  const escaped = Object.entries(keys).map(([name, key]) => [name, key && escapeText(key)]);
  // Writes are not compressed, because a query joins their JSON.
  return {
    ...Object.fromEntries(escaped),
    body: "writes" in body ? JSON.stringify(body) : compress(JSON.stringify(body)),
  };
}

export class GraphTables {
  readonly #columns: string;

  constructor(readonly schema: string) {
    this.#columns = `thread_id, checkpoint_ns, checkpoint_id, parent_id, body, (
      SELECT '['::bytea || string_agg(body, ','::bytea ORDER BY position) || ']'::bytea FROM ${schema}.graph_writes
      WHERE (thread_id, checkpoint_ns, checkpoint_id) = (found.thread_id, found.checkpoint_ns, found.checkpoint_id)
    ) AS writes`;
  }

  // In these two, `$1` is the thread's id, `$2` the run's, and `rows` a JSON array.
  readonly insertCheckpoints = (rows: string): string => `
    INSERT INTO ${this.schema}.graph_checkpoints
      (thread_id, run_id, checkpoint_ns, checkpoint_id, parent_id, root_id, body)
    SELECT $1, $2, checkpoint_ns, checkpoint_id, parent_id, root_id, ${compressedBody("body")}
    FROM thread, json_to_recordset(${rows}::text::json)
      AS given (checkpoint_ns text, checkpoint_id text, parent_id text, root_id text, body text)
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id) DO UPDATE SET body = excluded.body`;

  readonly insertWrites = (rows: string): string => `
    INSERT INTO ${this.schema}.graph_writes (thread_id, run_id, checkpoint_ns, checkpoint_id, body)
    SELECT $1, $2, checkpoint_ns, checkpoint_id, convert_to(body, 'UTF8')
    FROM thread, json_to_recordset(${rows}::text::json) AS given (checkpoint_ns text, checkpoint_id text, body text)`;

  /** Highest id first. */
  async select(db: Queryable, { after, limit, ...wanted }: Selection): Promise<StoredCheckpoint[]> {
    const values: string[] = [];
    const bind = (text: string): string => `$${values.push(escapeText(text))}`;
    const tests = ["true"];
    for (const column of ["thread_id", "checkpoint_ns", "checkpoint_id"] as const) {
      const key = wanted[column];
      if (key !== undefined) tests.push(`${column} = ${bind(key)}`);
    }
    if (wanted.before) tests.push(`checkpoint_id < ${bind(wanted.before)}`);
    if (after) {
      const last = [after.checkpoint_id, after.checkpoint_ns, after.thread_id].map(bind);
      tests.push(`(checkpoint_id, checkpoint_ns, thread_id) < (${last.join(", ")})`);
    }
    const sql = `SELECT ${this.#columns} FROM ${this.schema}.graph_checkpoints found WHERE ${tests.join(" AND ")}
      ORDER BY checkpoint_id DESC, checkpoint_ns DESC, thread_id DESC LIMIT ${Math.trunc(limit)}`;
    return (await db.query<Row>(limit === 1 ? prepared(sql) : sql, values)).map(fromRow);
  }

  /** A checkpoint, then its parent, and so on, up to `limit` of them. */
  async lineage(db: Queryable, from: Place, limit: number): Promise<StoredCheckpoint[]> {
    const table = `${this.schema}.graph_checkpoints`;
    const rows = await db.query<Row>(
      `WITH RECURSIVE found AS (
         SELECT *, 1 AS depth FROM ${table} WHERE thread_id = $1 AND checkpoint_ns = $2 AND checkpoint_id = $3
         UNION ALL
         SELECT parent.*, depth + 1 FROM found, LATERAL (
           SELECT * FROM ${table} WHERE thread_id = $1 AND checkpoint_ns = $2 AND checkpoint_id = found.parent_id LIMIT 1
         ) parent WHERE depth < $4
       ) SELECT ${this.#columns} FROM found ORDER BY depth`,
      [...[from.thread_id, from.checkpoint_ns, from.checkpoint_id].map(escapeText), limit],
    );
    return rows.map(fromRow);
  }
}

export const SERVER_TABLES: GraphTables = new GraphTables("tidemark");
