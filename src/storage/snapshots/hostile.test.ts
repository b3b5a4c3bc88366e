import fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { folderState, folderWith, noise } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { compress, Forgery, row } from "../../../test/support/forged-snapshot.js";
import { MemoryPacks } from "../../../test/support/memory-packs.js";
import { collect, digestOf } from "../../../test/support/objects.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { checkSnapshot } from "./check.js";
import { SnapshotFolder } from "./folder.js";
import type { Child } from "./format/model.js";
import { SnapshotReader } from "./reader.js";
import { DEFAULT_LIMITS, type Snapshot } from "./types.js";

const folder = (path: string) => row(path, { type: "directory" });
const outside = folderWith({ untouched: "outside" });
const link = (path: string) => row(path, { type: "symlink", target: outside });

async function expectDamaged(work: Promise<unknown>, problem: string): Promise<void> {
  await expect(work).rejects.toBeInstanceOf(CheckpointDamaged);
  await expect(work).rejects.toThrow(problem);
}

async function expectNotRestored(snapshot: Snapshot, source: MemoryPacks, problem: string): Promise<void> {
  const target = folderWith({ a: "existing" });
  const before = [folderState(target), folderState(outside)];
  await expectDamaged(new SnapshotFolder(target).restore(snapshot, { source }), problem);
  expect([folderState(target), folderState(outside)]).toEqual(before);
}

/** Each level names the one below 200 times, so the list would have 200 to the ninth entries. */
function dagBomb(forgery: Forgery): Child {
  let page = forgery.leaf(row("a"));
  for (let level = 1; level <= 9; level++) {
    const children = Array.from({ length: 200 }, (_, i) => ({ ...page, first: i ? `b${1000 + i}` : "a" }));
    page = forgery.branch(level, ...children);
  }
  return page;
}

function tower(forgery: Forgery): Child {
  let page = forgery.leaf(row("a"));
  for (let level = 1; level <= 200; level++) page = forgery.branch(level, page);
  return page;
}

const badLists: [string, (f: Forgery) => Child, string, Partial<Snapshot>?][] = [
  ["an entry beneath a link", (f) => f.leaf(link("a"), row("a/planted")), "not a folder"],
  ["the same across pages", (f) => f.branch(1, f.leaf(link("a")), f.leaf(row("a/planted"))), "not a folder"],
  ["an entry with no parent", (f) => f.leaf(row("a/b")), "not a folder"],
  ["a name listed twice", (f) => f.leaf(link("a"), folder("a")), "listed twice"],
  ["the same across pages", (f) => f.branch(1, f.leaf(row("0"), link("a")), f.leaf(folder("a"))), "listed twice"],
  ["names out of order", (f) => f.leaf(row("b"), row("a")), "out of order"],
  ["a parent path", (f) => f.leaf(folder(".."), row("../planted")), "unsafe path"],
  ["an absolute path", (f) => f.leaf(row(join(outside, "planted"))), "unsafe path"],
  ["NUL in a name", (f) => f.leaf(row("a\0b")), "unsafe path"],
  ["a name of 256 bytes", (f) => f.leaf(row("n".repeat(256))), "unsafe path"],
  ["a path nested too deeply", (f) => f.leaf(row(`${"d/".repeat(2000)}f`)), "path length out of range"],
  ["a link to nothing", (f) => f.leaf(row("a", { type: "symlink" })), "no valid target"],
  ["a hard link out of the folder", (f) => f.leaf(row("a", { link: "../b" })), "no valid hard link"],
  ["a page that is named many times", dagBomb, "Checkpoint is damaged", { entries: 500_000 }],
  ["too many levels", tower, "level out of range"],
  ["an empty page", (f) => f.leaf(), "empty"],
  ["a chunk past its block", (f) => f.leaf(row("a", { chunks: [{ ...f.chunk("abc"), offset: 1 }] })), "out of range"],
  ["a file of tiny chunks", (f) => f.leaf(row("a", { chunks: [f.chunk("a"), f.chunk("b")] })), "too short"],
  ["more entries than it declares", (f) => f.leaf(row("a"), row("b")), "it declares", { entries: 1 }],
  ["more bytes than it declares", (f) => f.leaf(row("a", { chunks: [f.chunk("abc")] })), "it declares", { bytes: 2 }],
  ["fewer bytes than it declares", (f) => f.leaf(row("a")), "it declares", { bytes: 2 }],
  ["pages in a pack that it does not list", (f) => f.leaf(row("a")), "does not list", { packs: [] }],
];

test.each(badLists)("a snapshot with %s is refused everywhere", async (_, forge, problem, claims) => {
  const forgery = new Forgery();
  const snapshot = await forgery.snapshot(forge(forgery), claims);
  const source = forgery.packs;
  await expectDamaged(checkSnapshot(snapshot, { source, limits: DEFAULT_LIMITS }), problem);
  await expectDamaged(collect(new SnapshotReader(snapshot, source).walk()), problem);
  await expectDamaged(buffer(new SnapshotReader(snapshot, source).archive()), problem);
  await expectNotRestored(snapshot, source, problem);
});

test("a look-up does not go through a link in another page", async () => {
  const f = new Forgery();
  const snapshot = await f.snapshot(f.branch(1, f.leaf(link("a")), f.leaf(folder("a/b"), row("a/b/c"))));
  await expectDamaged(new SnapshotReader(snapshot, f.packs).stat("a/b/c"), "not a folder");
  await expectDamaged(new SnapshotReader(snapshot, f.packs).list("a/b"), "not a folder");
});

test("contents in somebody else's pack are never asked for", async () => {
  const theirs = new Forgery();
  const secret = theirs.chunk("secret");
  await theirs.snapshot(theirs.leaf(row("a")));
  const f = new Forgery();
  const snapshot = await f.snapshot(f.leaf(row("a", { chunks: [secret] })));
  // Asking would fail with CheckpointObjectNotFound instead.
  await expectDamaged(checkSnapshot(snapshot, { source: f.packs, limits: DEFAULT_LIMITS }), "does not list");
  await expectDamaged(buffer(new SnapshotReader(snapshot, f.packs).read("a")), "does not list");
  await expectNotRestored(snapshot, f.packs, "does not list");
});

test("a hard link that names something else is restored as the file that its own row describes", async () => {
  const f = new Forgery();
  const rows = [link("a"), row("b", { link: "a/untouched" }), row("c", { link: "c", chunks: [f.chunk("c")] })];
  const snapshot = await f.snapshot(f.leaf(...rows, row("d", { link: "c", chunks: [f.chunk("d")] })));
  const target = temporaryFolder();
  await new SnapshotFolder(target).restore(snapshot, { source: f.packs });
  expect(["b", "c", "d"].map((name) => fs.readFileSync(join(target, name), "utf8"))).toEqual(["", "c", "d"]);
});

test("a set-user-ID file is not made for root", async () => {
  const f = new Forgery();
  const snapshot = await f.snapshot(f.leaf(row("a", { mode: 0o6755, chunks: [f.chunk("#!/bin/false")] })));
  const target = temporaryFolder();
  await new SnapshotFolder(target).restore(snapshot, { source: f.packs });
  expect(fs.statSync(join(target, "a")).mode & 0o4777).toBe(process.geteuid?.() === 0 ? 0o755 : 0o4755);
});

describe("contents that are not what they claim", () => {
  const bomb = compress(Buffer.alloc(64 * 1024 ** 2));
  const small = compress(Buffer.alloc(100_000));
  test.each([
    ["a decompression bomb", bomb, "does not decompress"],
    // One zstd stops at the end of the first frame, and another at the size limit.
    ["a bomb after an honest frame", Buffer.concat([small, bomb]), "does not"],
    ["bytes that are not zstd", noise(100), "does not decompress"],
    ["another chunk's bytes", small, "does not match its SHA-256"],
  ])("%s is refused", async (_, bytes, problem) => {
    const f = new Forgery();
    const block = f.frame({ bytes, size: 100_000, digest: digestOf(bytes) });
    const snapshot = await f.snapshot(
      f.leaf(row("a", { chunks: [{ id: digestOf(bomb), length: 5, offset: 0, block }] })),
    );
    await expectDamaged(buffer(new SnapshotReader(snapshot, f.packs).read("a")), problem);
    await expectNotRestored(snapshot, f.packs, problem);
  });
});

describe("fuzzing", () => {
  const options = { seed: Number(process.env.SNAPSHOT_SEED ?? 20_270_102), endOnFailure: true };
  const numRuns = 15 * Number(process.env.SNAPSHOT_RUNS ?? 40);

  /** Whether the work succeeded. Only a named error may stop it. */
  async function survives(work: Promise<unknown>): Promise<boolean> {
    try {
      await work;
      return true;
    } catch (error) {
      expect((error as Error).name, String(error)).toMatch(/^(CheckpointDamaged|PathNotFound|NotAFile|NotAFolder)$/);
      return false;
    }
  }

  test("mutated pages give a named error, and the check accepts only what can be listed", async () => {
    const mutation = fc.record({
      page: fc.nat(2),
      at: fc.nat(999),
      cut: fc.nat(2),
      insert: fc.uint8Array({ maxLength: 2 }),
    });
    const before = folderState(outside);
    let accepted = 0;
    const property = fc.asyncProperty(mutation, fc.boolean(), async ({ page, at, cut, insert }, sameLength) => {
      let count = 0;
      const f = new Forgery((bytes) => {
        const start = bytes.length - 1 - (at % bytes.length);
        const rest = bytes.subarray(start + (sameLength ? insert.length : cut));
        return count++ === page ? Buffer.concat([bytes.subarray(0, start), insert, rest]) : bytes;
      });
      const chunks = [f.chunk("contents")];
      const first = f.leaf(folder("a"), folder("a/b"), row("a/b/c", { chunks, link: "a/b/c" }), link("a/l"));
      const second = f.leaf(row("a/m", { chunks, link: "a/b/c" }), folder("b"), row("b/empty"), row("c"));
      const snapshot = await f.snapshot(f.branch(1, first, second));
      const reader = new SnapshotReader(snapshot, f.packs);
      const target = temporaryFolder();
      const sound = await survives(checkSnapshot(snapshot, { source: f.packs, limits: DEFAULT_LIMITS }));
      const restored = await survives(new SnapshotFolder(target).restore(snapshot, { source: f.packs }));
      const walked = await survives(collect(reader.walk()));
      await Promise.all([reader.list("a"), buffer(reader.read("a/m")), buffer(reader.archive())].map(survives));
      expect(walked || !(sound || restored)).toBe(true);
      expect(fs.readdirSync(target).length > 0).toBe(restored);
      if (restored && sound) accepted++;
    });
    await fc.assert(property, { ...options, numRuns });
    expect(folderState(outside)).toEqual(before);
    expect(accepted).toBeGreaterThan(numRuns / 20);
    expect(accepted).toBeLessThan(numRuns / 2);
  });

  test("any flipped bit in a stored block is noticed", async () => {
    const packs = new MemoryPacks();
    const snapshot = await packs.capture(new SnapshotFolder(folderWith({ "a/b": "one", c: noise(300) })));
    const pack = [...packs.packs.values()][0] as Uint8Array;
    const headerBytes = 16;
    const property = fc.asyncProperty(
      fc.integer({ min: headerBytes, max: pack.length - 1 }),
      fc.nat(7),
      async (at, bit) => {
        pack[at] = (pack[at] as number) ^ (1 << bit);
        await expectDamaged(buffer(new SnapshotReader(snapshot, packs).archive()), "SHA-256");
        await expectNotRestored(snapshot, packs, "SHA-256");
        pack[at] = (pack[at] as number) ^ (1 << bit);
      },
    );
    await fc.assert(property, { ...options, numRuns: 60 });
  });
});
