import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { folderWith } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { digestOf } from "../../../test/support/objects.js";
import { migrate } from "../../platform/db/migrate.js";
import { SnapshotFolder } from "../snapshots/folder.js";
import { DEFAULT_LIMITS } from "../snapshots/types.js";
import { FileCheckpointStore } from "../stores/file.js";
import { AttemptPacks } from "./attempt-packs.js";
import { StoreBinding } from "./binding.js";
import type { Storage } from "./packs.js";

let storage: Storage;
beforeAll(async () => {
  const db = await openDatabase("postgres");
  const store = new FileCheckpointStore({ directory: temporaryFolder() });
  storage = { db, store, binding: new StoreBinding(db, store), retryMs: 0 };
  await migrate(storage.db);
  return () => storage.db.close();
});

async function attemptOf(owner: string, { limits = DEFAULT_LIMITS, attempt = 1 } = {}) {
  const runId = randomUUID();
  await storage.db.query(
    `WITH thread AS (INSERT INTO tidemark.threads (thread_id, owner, metadata) VALUES ($1, $2, '{}'))
     INSERT INTO tidemark.runs (run_id, thread_id, owner, assistant_id, graph_id, multitask_strategy, metadata, request,
       not_before, status, attempt) VALUES ($1, $1, $2, $1, 'a', 'enqueue', '{}', '{}', now(), 'running', 1)`,
    [runId, owner],
  );
  const capturer = { owner, runId, attempt, signal: new AbortController().signal };
  return new AttemptPacks(storage, capturer, new Map(), { workspace: limits, state: limits, home: limits });
}

const folder = folderWith({ a: "x".repeat(5000) });
async function capture(packs: AttemptPacks) {
  const snapshot = await new SnapshotFolder(folder).capture({ source: packs, sink: packs });
  return { workspace: snapshot, state: snapshot };
}

test("packs are shared within an owner, and never between owners", async () => {
  const ids = [];
  for (const owner of ["ada", "ada", "bob"]) {
    const packs = await attemptOf(owner);
    ids.push((await packs.accept(await capture(packs))).packIds.sort());
  }
  expect(ids[1]).toEqual(ids[0]);
  expect(ids[2].filter((id) => ids[0].includes(id))).toEqual([]);
});

test("a guest cannot read or claim a pack that it did not send", async () => {
  const theirs = await capture(await attemptOf("ada"));
  const packs = await attemptOf("ada");
  await expect(packs.read(theirs.workspace.packs[0].digest, 0, 1)).rejects.toThrow("not its own");
  await expect(packs.accept(theirs)).rejects.toThrow("neither sent nor part of the checkpoint before");
});

test("a guest cannot misname a pack, understate its files, or send without end", async () => {
  const packs = await attemptOf("ada", { limits: { maxBytes: 1000, maxEntries: 1000 } });
  await expect(packs.put(digestOf(Buffer.from("a")), Buffer.from("b"))).rejects.toThrow("does not match its name");
  const honest = await capture(packs);
  await expect(packs.accept(honest)).rejects.toThrow("over the");
  const modest = { ...honest.workspace, bytes: 10 };
  await expect(packs.accept({ workspace: modest, state: modest })).rejects.toMatchObject({ name: "CheckpointDamaged" });
  const large = Buffer.alloc(3_000_000);
  await expect(packs.put(digestOf(large), large)).rejects.toThrow("more than the limits allow");
});

test("a stale attempt cannot store a pack", async () => {
  await expect(capture(await attemptOf("ada", { attempt: 0 }))).rejects.toThrow("no longer owns the run");
});
