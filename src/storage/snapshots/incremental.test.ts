import fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  folderState,
  folderWith,
  manyFiles,
  noise,
  untilSettled,
  writeFiles,
} from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { MemoryPacks } from "../../../test/support/memory-packs.js";
import { SnapshotFolder, type SnapshotFolderOptions } from "./folder.js";
import type { Snapshot } from "./types.js";

const MB = 1_000_000;

async function captured(files: Record<string, string | Uint8Array>, options?: SnapshotFolderOptions) {
  const root = folderWith(files);
  await untilSettled();
  const packs = new MemoryPacks();
  const folder = new SnapshotFolder(root, options);
  return { root, packs, folder, first: await packs.capture(folder) };
}

async function expectRestores(snapshot: Snapshot, source: MemoryPacks, root: string): Promise<void> {
  const copy = temporaryFolder();
  await new SnapshotFolder(copy).restore(snapshot, { source });
  expect(folderState(copy)).toEqual(folderState(root));
}

/** How many bytes this process read from files while the work ran. */
async function bytesReadBy(work: () => Promise<unknown>): Promise<number> {
  const total = () => Number(/rchar: (\d+)/.exec(fs.readFileSync("/proc/self/io", "utf8"))?.[1]);
  const before = total();
  await work();
  return total() - before;
}

const storedBytes = ({ packs }: Snapshot) => packs.reduce((sum, pack) => sum + pack.size, 0);

describe("a later capture", () => {
  test("writes nothing with no change, and one small pack for a small edit", async () => {
    const { root, packs, folder, first } = await captured(manyFiles(3000, 1000));
    expect(await packs.capture(folder, first)).toEqual(first);
    expect(packs.written.size).toBe(0);

    fs.appendFileSync(join(root, "files/12/file-1234.bin"), "edit");
    const second = await packs.capture(folder, first);
    expect([packs.written.size, packs.readBytes]).toEqual([1, 0]);
    expect(packs.writtenBytes).toBeLessThan(12_000);
    await expectRestores(second, packs, root);
  });

  test("notices a change that keeps the size and mtime, however soon it follows", async () => {
    const { root, packs, folder, first } = await captured({ file: "0" });
    let snapshot = first;
    for (let i = 1; i < 10; i++) {
      writeFiles(root, { file: `${i}` });
      fs.utimesSync(join(root, "file"), 1, 1);
      snapshot = await packs.capture(folder, snapshot);
      await expectRestores(snapshot, packs, root);
    }
  });

  test("stores little for an insertion into a large file, and a replica fetches little", async () => {
    const bytes = noise(30 * MB);
    const { root, packs, folder, first } = await captured({ large: bytes });
    const copy = temporaryFolder();
    const replica = new SnapshotFolder(copy);
    await replica.restore(first, { source: packs });
    writeFiles(root, { large: Buffer.concat([bytes.subarray(0, 5 * MB), noise(1000, 1), bytes.subarray(5 * MB)]) });
    const second = await packs.capture(folder, first);
    expect(packs.writtenBytes).toBeLessThan(MB);
    await replica.restore(second, { source: packs });
    expect(packs.readBytes).toBeLessThan(MB);
    expect(folderState(copy)).toEqual(folderState(root));
  });

  test("stores no contents again for files that are moved, copied or rewritten the same", async () => {
    const files = manyFiles(300, 10_000);
    const { root, packs, folder, first } = await captured(files);
    fs.renameSync(join(root, "files"), join(root, "moved"));
    writeFiles(root, files);
    const second = await packs.capture(folder, first);
    expect(packs.writtenBytes).toBeLessThan(first.bytes / 50);
    await expectRestores(second, packs, root);
  });

  test("refers only to the parent that it is given", async () => {
    const { root, packs, folder, first } = await captured({ a: "a" });
    writeFiles(root, { b: "never committed" });
    await packs.capture(folder, first);
    for (const digest of packs.written) packs.packs.delete(digest);
    await expectRestores(await packs.capture(folder, first), packs, root);
    const elsewhere = new MemoryPacks();
    await expectRestores(await elsewhere.capture(folder), elsewhere, root);
  });

  test("of the same dependencies in another folder makes mostly the same packs", async () => {
    const dependencies = manyFiles(900, 20_000, "node_modules");
    const { packs, first } = await captured({ ...dependencies, LICENSE: "one", "src/a": noise(70_000, 1) });
    const second = await packs.capture(new SnapshotFolder(folderWith({ ...dependencies, "src/b": noise(9000, 2) })));
    const shared = new Set(first.packs.map((pack) => pack.digest));
    const added = storedBytes({ ...second, packs: second.packs.filter((pack) => !shared.has(pack.digest)) });
    expect(added).toBeLessThan(storedBytes(first) / 100);
  });
});

describe("compaction", () => {
  test("keeps the number and size of packs bounded over 200 turns", async () => {
    const { root, packs, folder, first } = await captured({ ...manyFiles(300, 2000), transcript: "" });
    let snapshot = first;
    for (let turn = 0; turn < 200; turn++) {
      fs.appendFileSync(join(root, "transcript"), noise(1000, turn));
      fs.appendFileSync(join(root, `files/${turn % 3}/turn-${turn}`), `${turn}`);
      snapshot = await packs.capture(folder, snapshot);
      expect(snapshot.packs.length).toBeLessThan(40);
      expect(storedBytes(snapshot)).toBeLessThan(snapshot.bytes + 33 * 256 * 1024);
    }
    await expectRestores(snapshot, packs, root);
  });

  test("lets go of packs that are mostly dead, at the next change", async () => {
    const files = manyFiles(400, 10_000);
    const { root, packs, folder, first } = await captured(files);
    for (const path of Object.keys(files)) if (!path.endsWith("0.bin")) fs.rmSync(join(root, path));
    const second = await packs.capture(folder, first);
    expect(await packs.capture(folder, second)).toEqual(second);
    writeFiles(root, { note: "change" });
    const third = await packs.capture(folder, second);
    expect(storedBytes(third)).toBeLessThan(storedBytes(first) / 5);
    await expectRestores(third, packs, root);
  });
});

describe("the stat cache", () => {
  test("outlives the object, after a capture and after a restore", async () => {
    const cacheFile = join(temporaryFolder(), "new", "cache");
    const { root, packs, folder, first } = await captured(manyFiles(200, 50_000), { cacheFile });
    const expectNothingRead = async (directory: string) => {
      const reopened = new SnapshotFolder(directory, { cacheFile });
      await reopened.prepare();
      const read = await bytesReadBy(() => packs.capture(reopened, first));
      expect([packs.readBytes, packs.writtenBytes]).toEqual([0, 0]);
      return read;
    };
    await folder.close();
    expect(await expectNothingRead(root)).toBeLessThan(MB);

    const copy = temporaryFolder();
    const replica = new SnapshotFolder(copy, { cacheFile });
    await replica.restore(first, { source: packs });
    await replica.close();
    // The files written last are too young to be trusted, so they are read again.
    await expectNothingRead(copy);
  });

  test.each([
    ["cut short", (bytes: Buffer) => bytes.subarray(0, 100)],
    ["altered", (bytes: Buffer) => bytes.fill(0, 200, 220)],
    ["empty", () => Buffer.alloc(0)],
  ])("is passed over when it is %s", async (_, damage) => {
    const cacheFile = join(temporaryFolder(), "cache");
    const { root, packs, folder, first } = await captured({ a: "a", b: "b" }, { cacheFile });
    await folder.close();
    fs.writeFileSync(cacheFile, damage(fs.readFileSync(cacheFile)));
    expect(await packs.capture(new SnapshotFolder(root, { cacheFile }), first)).toEqual(first);
    expect(packs.writtenBytes).toBe(0);
  });

  test("is passed over when the exclusions have changed", async () => {
    const cacheFile = join(temporaryFolder(), "cache");
    const { root, packs, folder, first } = await captured({ "d/a": "a", "d/b": "b" }, { cacheFile, exclude: ["b"] });
    await folder.close();
    await expectRestores(await packs.capture(new SnapshotFolder(root, { cacheFile }), first), packs, root);
  });
});

describe("a restore over other contents", () => {
  test("fetches and writes only the difference", async () => {
    const { root, packs, folder, first } = await captured(manyFiles(1000, 5000));
    const copy = temporaryFolder();
    const replica = new SnapshotFolder(copy);
    await replica.restore(first, { source: packs });
    const untouched = fs.statSync(join(copy, "files/3/file-300.bin"));
    writeFiles(root, { "files/3/file-301.bin": "changed", added: "added" });
    fs.rmSync(join(root, "files/7"), { recursive: true });
    await replica.restore(await packs.capture(folder, first), { source: packs });
    expect(packs.readBytes).toBeLessThanOrEqual(packs.writtenBytes);
    expect(fs.statSync(join(copy, "files/3/file-300.bin"))).toMatchObject({
      ino: untouched.ino,
      ctimeMs: untouched.ctimeMs,
    });
    expect(folderState(copy)).toEqual(folderState(root));
  });

  test("writes through no link, and changes no file that is also linked from outside", async () => {
    const { root, packs, first } = await captured({ "folder/file": "new", file: "new", shared: "same" });
    const outside = folderWith({ file: "old", shared: "same" });
    fs.chmodSync(join(outside, "shared"), 0o600);
    const before = folderState(outside);
    const target = temporaryFolder();
    fs.symlinkSync(outside, join(target, "folder"));
    fs.symlinkSync(join(outside, "file"), join(target, "file"));
    fs.linkSync(join(outside, "shared"), join(target, "shared"));
    await new SnapshotFolder(target).restore(first, { source: packs });
    expect(folderState(target)).toEqual(folderState(root));
    expect(folderState(outside)).toEqual(before);
  });

  test("leaves excluded files alone, unless the snapshot needs their path", async () => {
    const outside = temporaryFolder();
    const { packs, first } = await captured({ "needed.key/file": "new" });
    const target = folderWith({ "my.key": "mine", "old/my.key": "mine", "old/other": "goes" });
    fs.symlinkSync(outside, join(target, "needed.key"));
    await new SnapshotFolder(target, { exclude: ["*.key"] }).restore(first, { source: packs });
    expect(Object.keys(folderState(target))).toEqual(["my.key", "needed.key", "needed.key/file", "old", "old/my.key"]);
    expect(fs.readdirSync(outside)).toEqual([]);
  });

  test("clears away the staging folder of a restore that was killed, which a capture ignores", async () => {
    const { root, packs, folder, first } = await captured({ a: "a", ".tidemark-restore-0123456789abcdef/0": "half" });
    expect(first.entries).toBe(1);
    await folder.restore(first, { source: packs });
    expect(fs.readdirSync(root)).toEqual(["a"]);
  });
});
