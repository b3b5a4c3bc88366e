import { randomUUID } from "node:crypto";
import { threadPackIds } from "../checkpoints/retention.js";
import { type Checkpoint, findCheckpoint, removedError } from "../checkpoints/rows.js";
import { type Database, only, type Page, type Queryable } from "../db/database.js";
import { isId } from "../db/ids.js";
import { fromSearchable, toSearchable } from "../db/lossless.js";
import { TidemarkError } from "../errors.js";
import type { JsonObject } from "../json.js";
import type { Principal } from "../principal.js";
import { type LockedThread, lockThread, threadNotFound } from "./lock.js";

export const THREAD_STATUSES = ["idle", "busy", "interrupted", "error"] as const;
export const THREAD_ORDERS = ["thread_id", "status", "created_at", "updated_at", "state_updated_at"] as const;

export interface Thread {
  thread_id: string;
  status: (typeof THREAD_STATUSES)[number];
  metadata: JsonObject;
  head_id: string | null;
  created_at: Date;
  updated_at: Date;
  state_updated_at: Date;
}

export interface NewThread {
  thread_id?: string;
  metadata?: JsonObject;
  if_exists?: "raise" | "do_nothing";
}

export interface ThreadFilter {
  ids?: string[];
  status?: Thread["status"];
  metadata?: JsonObject;
}

const COLUMNS = "thread_id, status, metadata, head_id, created_at, updated_at, state_updated_at";
const MATCHES = `owner = $1 AND ($2::uuid[] IS NULL OR thread_id = ANY($2)) AND ($3::text IS NULL OR status = $3)
  AND metadata @> $4::text::jsonb`;

function filterValues({ owner }: Principal, { ids, status, metadata = {} }: ThreadFilter): unknown[] {
  return [owner, ids ?? null, status ?? null, toSearchable(metadata)];
}

function fromRow(row: Thread): Thread {
  return { ...row, metadata: fromSearchable(row.metadata) };
}

/** `sql` takes the owner and the id as its first two values. */
async function oneThread(
  db: Queryable,
  { owner }: Principal,
  threadId: string,
  sql: string,
  ...values: unknown[]
): Promise<Thread> {
  const [row] = isId(threadId) ? await db.query<Thread>(sql, [owner, threadId, ...values]) : [];
  if (!row) throw threadNotFound(threadId);
  return fromRow(row);
}

export function getThread(db: Queryable, principal: Principal, threadId: string): Promise<Thread> {
  return oneThread(
    db,
    principal,
    threadId,
    `SELECT ${COLUMNS} FROM tidemark.threads WHERE owner = $1 AND thread_id = $2`,
  );
}

/** Returns nothing when the id is taken. */
export async function insertThread(
  db: Queryable,
  { owner }: Principal,
  threadId: string,
  metadata: JsonObject = {},
): Promise<Thread | undefined> {
  const rows = await db.query<Thread>(
    `INSERT INTO tidemark.threads (thread_id, owner, metadata) VALUES ($1, $2, $3::text::jsonb)
     ON CONFLICT DO NOTHING RETURNING ${COLUMNS}`,
    [threadId, owner, toSearchable(metadata)],
  );
  return rows.map(fromRow)[0];
}

/** Another owner's thread looks like no thread at all. */
export async function lockOwnThread(tx: Queryable, { owner }: Principal, threadId: string): Promise<LockedThread> {
  const thread = isId(threadId) ? await lockThread(tx, threadId) : undefined;
  if (thread?.owner !== owner) throw threadNotFound(threadId);
  return thread;
}

/** Takes an id, or `latest` for the thread's current state. */
export async function requireCheckpoint(db: Queryable, threadId: string, checkpointId: string): Promise<Checkpoint> {
  const head = "SELECT head_id FROM tidemark.threads WHERE thread_id = $1";
  const id =
    checkpointId === "latest"
      ? (await db.query<{ head_id: string | null }>(head, [threadId]))[0]?.head_id
      : checkpointId;
  const checkpoint = id && isId(id) && (await findCheckpoint(db, threadId, id));
  if (checkpoint) return checkpoint;
  const message = `Thread ${threadId} has no checkpoint ${JSON.stringify(checkpointId.slice(0, 100))}.`;
  throw new TidemarkError("CheckpointNotFound", "not-found", message);
}

/** Call with the thread locked, so that it stays kept. */
export async function requireKeptCheckpoint(
  tx: Queryable,
  threadId: string,
  checkpointId: string,
): Promise<Checkpoint> {
  const checkpoint = await requireCheckpoint(tx, threadId, checkpointId);
  if (checkpoint.removedAt) throw removedError(checkpointId);
  return checkpoint;
}

export class Threads {
  /** `onDeleted` is told of each deleted thread, and of the packs that it used. */
  constructor(
    private readonly db: Database,
    private readonly onDeleted: (threadId: string, packIds: number[]) => void,
  ) {}

  async create(principal: Principal, { thread_id = randomUUID(), metadata, if_exists }: NewThread): Promise<Thread> {
    const thread = await insertThread(this.db, principal, thread_id, metadata);
    if (thread) return thread;
    if (if_exists === "do_nothing") return this.get(principal, thread_id);
    throw new TidemarkError("ThreadExists", "conflict", `Thread ${thread_id} already exists.`);
  }

  get(principal: Principal, threadId: string): Promise<Thread> {
    return getThread(this.db, principal, threadId);
  }

  /** Merges `metadata` into the thread's. */
  update(principal: Principal, threadId: string, metadata: JsonObject): Promise<Thread> {
    const sql = `UPDATE tidemark.threads SET metadata = metadata || $3::text::jsonb, updated_at = now()
      WHERE owner = $1 AND thread_id = $2 RETURNING ${COLUMNS}`;
    return oneThread(this.db, principal, threadId, sql, toSearchable(metadata));
  }

  async search(
    principal: Principal,
    query: ThreadFilter & Page & { sort_by: (typeof THREAD_ORDERS)[number]; sort_order: "asc" | "desc" },
  ): Promise<Thread[]> {
    const rows = await this.db.query<Thread>(
      `SELECT ${COLUMNS} FROM tidemark.threads WHERE ${MATCHES}
       ORDER BY ${query.sort_by} ${query.sort_order}, thread_id LIMIT $5 OFFSET $6`,
      [...filterValues(principal, query), query.limit, query.offset],
    );
    return rows.map(fromRow);
  }

  async count(principal: Principal, filter: ThreadFilter): Promise<number> {
    const sql = `SELECT count(*) FROM tidemark.threads WHERE ${MATCHES}`;
    return only(await this.db.query<{ count: number }>(sql, filterValues(principal, filter))).count;
  }

  /** Deletes a thread with its runs, events and checkpoints. A run in progress loses its fence and is stopped. */
  delete(principal: Principal, id: string): Promise<void> {
    return this.db.transaction(async (tx) => {
      const { threadId } = await lockOwnThread(tx, principal, id);
      const pinned = await tx.query<{ checkpoint_id: string }>(
        "SELECT checkpoint_id FROM tidemark.checkpoints WHERE thread_id = $1 AND pinned LIMIT 10",
        [threadId],
      );
      if (pinned.length > 0) {
        const ids = pinned.map((row) => row.checkpoint_id).join(", ");
        throw new TidemarkError(
          "CheckpointPinned",
          "conflict",
          `Thread ${threadId} has pinned checkpoints. Unpin them first: ${ids}.`,
        );
      }
      const packIds = await threadPackIds(tx, threadId);
      await tx.query("DELETE FROM tidemark.threads WHERE thread_id = $1", [threadId]);
      tx.afterCommit(() => this.onDeleted(threadId, packIds));
    });
  }

  /** A pinned checkpoint is exempt from retention. Once unpinned, it counts again when the thread's next run ends. */
  pin(principal: Principal, threadId: string, checkpointId: string, pinned: boolean): Promise<Checkpoint> {
    return this.db.transaction(async (tx) => {
      await lockOwnThread(tx, principal, threadId);
      const checkpoint = await requireKeptCheckpoint(tx, threadId, checkpointId);
      await tx.query("UPDATE tidemark.checkpoints SET pinned = $2 WHERE checkpoint_id = $1", [
        checkpoint.checkpointId,
        pinned,
      ]);
      return { ...checkpoint, pinned };
    });
  }

  /** Those of the ids that are still threads. */
  async existing(threadIds: string[]): Promise<Set<string>> {
    const sql = "SELECT thread_id FROM tidemark.threads WHERE thread_id = ANY($1::uuid[])";
    return new Set((await this.db.query<{ thread_id: string }>(sql, [threadIds])).map((row) => row.thread_id));
  }
}
