import fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { folderState, folderWith, manyFiles, noise, writeFiles } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { MemoryPacks } from "../../../test/support/memory-packs.js";
import { CheckpointObjectNotFound, CheckpointStoreUnavailable } from "../../platform/errors.js";
import { SnapshotFolder } from "./folder.js";
import { SnapshotReader } from "./reader.js";
import type { PackSink } from "./types.js";

const never = () => new Promise<never>(() => {});

test("a failed upload fails the capture with the sink's error, and the next capture stores the change", async () => {
  const root = folderWith({ a: "one" });
  const packs = new MemoryPacks();
  const folder = new SnapshotFolder(root);
  const parent = await packs.capture(folder);
  writeFiles(root, { a: "two", large: noise(8_000_000) });
  const outage = new CheckpointStoreUnavailable("The store is down.");
  await expect(folder.capture({ parent, source: packs, sink: { put: () => Promise.reject(outage) } })).rejects.toBe(
    outage,
  );
  const reader = new SnapshotReader(await packs.capture(folder, parent), packs);
  expect(String(await buffer(reader.read("a")))).toBe("two");
});

test("onRead comes before the uploads end, and later changes are not in the snapshot", async () => {
  const root = folderWith({ a: "before" });
  const packs = new MemoryPacks();
  let onRead = () => {};
  const read = new Promise<void>((resolve) => {
    onRead = resolve;
  }).then(() => writeFiles(root, { a: "after!" }));
  const sink: PackSink = { put: (digest, bytes) => read.then(() => packs.put(digest, bytes)) };
  const folder = new SnapshotFolder(root);
  const first = await folder.capture({ source: packs, sink, onRead });
  expect(String(await buffer(new SnapshotReader(first, packs).read("a")))).toBe("before");
  const second = await packs.capture(folder, first);
  expect(String(await buffer(new SnapshotReader(second, packs).read("a")))).toBe("after!");
});

test("files that change, shrink and vanish while they are read still give a sound snapshot", async () => {
  const root = folderWith({ ...manyFiles(80, 1_100_000), "z/grows": "1", "z/shrinks": "12345", "z/vanishes": "1" });
  const packs = new MemoryPacks();
  // The first upload starts long before reading gets as far as z/.
  const put: PackSink["put"] = (digest, bytes) => {
    if (packs.packs.size === 0) {
      writeFiles(root, { "z/grows": "123", "z/shrinks": "9" });
      fs.rmSync(join(root, "z/vanishes"));
    }
    return packs.put(digest, bytes);
  };
  const folder = new SnapshotFolder(root);
  const first = await folder.capture({ source: packs, sink: { put } });
  const reader = new SnapshotReader(first, packs);
  expect(["1", "123"]).toContain(String(await buffer(reader.read("z/grows"))));
  expect(["12345", "9"]).toContain(String(await buffer(reader.read("z/shrinks"))));
  const { entries } = await new SnapshotReader(await packs.capture(folder, first), packs).list("z");
  expect(entries.map(({ name, size }) => [name, size])).toEqual([
    ["grows", 3],
    ["shrinks", 1],
  ]);
});

test("an abort ends a capture or restore whose store hangs, and the folder stays as it was", async () => {
  const root = folderWith({ a: noise(2_000_000) });
  const packs = new MemoryPacks();
  const folder = new SnapshotFolder(root);
  const reason = new Error("Cancelled.");
  const hangAndAbort = (controller: AbortController) => {
    controller.abort(reason);
    return never();
  };
  const capture = new AbortController();
  const sink = { put: () => hangAndAbort(capture) };
  await expect(folder.capture({ source: packs, sink, signal: capture.signal })).rejects.toBe(reason);

  const snapshot = await packs.capture(folder);
  writeFiles(root, { a: "edited" });
  const before = folderState(root);
  const restore = new AbortController();
  const source = { read: () => hangAndAbort(restore) };
  await expect(folder.restore(snapshot, { source, signal: restore.signal })).rejects.toBe(reason);
  await expect(folder.restore(snapshot, { source: packs, signal: restore.signal })).rejects.toBe(reason);
  expect(folderState(root)).toEqual(before);
});

test("a missing or short pack fails a restore before anything is replaced", async () => {
  const packs = new MemoryPacks();
  const snapshot = await packs.capture(new SnapshotFolder(folderWith(manyFiles(100, 100_000))));
  const target = folderWith({ "files/0/file-0.bin": "mine", other: "mine" });
  const before = folderState(target);
  const [digest, bytes] = [...packs.packs].at(-2) as [string, Uint8Array];
  const restore = () => new SnapshotFolder(target).restore(snapshot, { source: packs });
  packs.packs.set(digest, bytes.subarray(0, -1));
  await expect(restore()).rejects.toMatchObject({
    name: "CheckpointDamaged",
    message: expect.stringContaining(digest),
  });
  packs.packs.delete(digest);
  await expect(restore()).rejects.toBeInstanceOf(CheckpointObjectNotFound);
  expect(folderState(target)).toEqual(before);
});

test("calls on one folder take turns, and none is taken after close", async () => {
  const packs = new MemoryPacks();
  const empty = await packs.capture(new SnapshotFolder(temporaryFolder()));
  const folder = new SnapshotFolder(folderWith({ a: "a" }));
  const services = { source: packs, sink: packs };
  const calls = [folder.capture(services), folder.restore(empty, services), folder.capture(services), folder.close()];
  expect((await Promise.all(calls)).map((snapshot) => snapshot?.entries)).toEqual([1, undefined, 0, undefined]);
  await expect(folder.capture(services)).rejects.toMatchObject({ name: "WorkspaceClosed" });
});

test("wrong options are named", () => {
  expect(() => new SnapshotFolder(".", { limits: { maxBytes: Number.NaN } })).toThrow("sandbox.maxBytes must be");
  expect(() => new SnapshotFolder(".", { exclude: "dist" as never })).toThrow("sandbox.exclude must be");
});
