import type { Queryable } from "../../platform/db/database.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { sha256 } from "../../platform/sha256.js";
import { readdress, storedAddress } from "./addresses.js";
import { imageTypeOf } from "./image-types.js";

/** Bytes by their digests. */
export type Contents = Map<string, Buffer>;

export function digestOf(bytes: Buffer): string {
  return sha256(bytes, "base64url");
}

/** Call with the thread locked. They are kept for as long as the run is, or a state or an event names them. */
export async function insertAttachments(
  tx: Queryable,
  { threadId, runId }: { threadId: string; runId: string },
  contents: Contents,
): Promise<void> {
  for (const [digest, bytes] of contents) {
    await tx.query(
      `INSERT INTO tidemark.attachments VALUES ($1, $2, ARRAY[$3::uuid], $4)
       ON CONFLICT (thread_id, digest) DO UPDATE SET run_ids = attachments.run_ids || $3::uuid`,
      [threadId, digest, runId, bytes],
    );
  }
}

/** With an `owner`, the thread must be theirs. */
export async function findAttachment(
  db: Queryable,
  threadId: string,
  digest: string,
  owner?: string,
): Promise<Buffer | undefined> {
  const [row] = await db.query<{ bytes: Uint8Array }>(
    `SELECT bytes FROM tidemark.attachments JOIN tidemark.threads USING (thread_id)
     WHERE thread_id = $1 AND digest = $2 AND owner = coalesce($3, owner)`,
    [threadId, digest, owner ?? null],
  );
  if (!row) return undefined;
  const bytes = Buffer.from(row.bytes.buffer, row.bytes.byteOffset, row.bytes.byteLength);
  if (digestOf(bytes) === digest) return bytes;
  throw new CheckpointDamaged(`Attachment ${digest} of thread ${threadId} is damaged.`);
}

export async function hasAttachments(tx: Queryable, threadId: string): Promise<boolean> {
  return (await tx.query("SELECT FROM tidemark.attachments WHERE thread_id = $1 LIMIT 1", [threadId])).length > 0;
}

export async function copyAttachments(tx: Queryable, fromId: string, toId: string, digests: string[]): Promise<void> {
  await tx.query(
    `INSERT INTO tidemark.attachments SELECT $2, digest, '{}', bytes FROM tidemark.attachments
     WHERE thread_id = $1 AND digest = ANY($3::text[])`,
    [fromId, toId, digests],
  );
}

/** The digests of those that no remaining run was sent with. */
export async function attachmentsWithoutRun(tx: Queryable, threadId: string): Promise<string[]> {
  const rows = await tx.query<{ digest: string }>(
    `SELECT digest FROM tidemark.attachments
     WHERE thread_id = $1 AND NOT EXISTS (SELECT FROM tidemark.runs WHERE run_id = ANY(run_ids))`,
    [threadId],
  );
  return rows.map(({ digest }) => digest);
}

export async function deleteAttachments(tx: Queryable, threadId: string, digests: string[]): Promise<void> {
  const sql = "DELETE FROM tidemark.attachments WHERE thread_id = $1 AND digest = ANY($2::text[])";
  await tx.query(sql, [threadId, digests]);
}

/** For values or an input that leave the server for good: their attachments are put in as `data:` URLs. */
export async function withInline(
  which: "images" | "all",
  db: Queryable,
  threadId: string,
  values: unknown,
): Promise<unknown> {
  const inline = new Map<string, string | undefined>();
  readdress(values, (stored) => {
    inline.set(stored.digest, undefined);
    return storedAddress(stored);
  });
  for (const digest of inline.keys()) {
    const bytes = await findAttachment(db, threadId, digest);
    if (!bytes) continue;
    const type = imageTypeOf(bytes) ?? (which === "all" && "application/octet-stream");
    if (type) inline.set(digest, `data:${type};base64,${bytes.toString("base64")}`);
  }
  return readdress(values, (stored) => inline.get(stored.digest) ?? storedAddress(stored));
}
