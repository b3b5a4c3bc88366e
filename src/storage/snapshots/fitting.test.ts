import fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { MemoryPacks, NO_LIMITS } from "../../../test/support/memory-packs.js";
import { ranksOf } from "./capture/ranks.js";
import { checkSnapshot } from "./check.js";
import { FolderAccess } from "./disk/permissions.js";
import { scanByRank } from "./disk/ranked-scan.js";
import { SnapshotFolder } from "./folder.js";
import { hidesTracked, type Ranking, wasSkipped } from "./left-out.js";
import { SnapshotReader } from "./reader.js";
import type { Snapshot, SnapshotLimits } from "./types.js";

const NOTHING: Ranking = { essential: [], tracked: [], ignored: [] };
const packs = new MemoryPacks();

function sized(sizes: Record<string, number>): string {
  return folderWith(Object.fromEntries(Object.entries(sizes).map(([path, size]) => [path, "x".repeat(size)])));
}

function many(folder: string, length: number, size = 0): Record<string, number> {
  return Object.fromEntries(Array.from({ length }, (_, index) => [`${folder}/${index}`, size]));
}

interface Options {
  ranking?: Partial<Ranking>;
  parent?: Snapshot;
  since?: number;
  cacheFile?: string;
}

async function capture(
  root: string,
  given: Partial<SnapshotLimits>,
  { ranking, parent, since = 0, cacheFile }: Options = {},
) {
  const limits = { ...NO_LIMITS, ...given };
  const folder = new SnapshotFolder(root, { limits, cacheFile });
  const rank = async () => ({ ...NOTHING, ...ranking });
  const { snapshot, leftOut } = await folder.captureWhatFits({ parent, since, rank, source: packs, sink: packs });
  await folder.close();
  await checkSnapshot(snapshot, { source: packs, limits });
  const paths: string[] = [];
  for await (const { path } of new SnapshotReader(snapshot, packs).walk()) paths.push(path);
  return { snapshot, leftOut, paths };
}

test("ignored files go first, the largest first, and only as many as must", async () => {
  const root = sized({ notes: 500, "out/large": 400, "out/middle": 300, "out/small": 10 });
  const { snapshot, leftOut } = await capture(root, { maxBytes: 1000 }, { ranking: { ignored: ["out"] } });
  expect(snapshot.skipped).toEqual([{ path: "out/large", reason: "over the limit, ignored by git" }]);
  expect(leftOut).toMatchObject({ limits: ["maxBytes"], others: { count: 0 }, isNew: false });
});

test("when more must go, .git and tracked files stay, and ignored ones fill what room is left", async () => {
  const root = sized({ ".git/pack": 400, "out/kept": 300, "out/small": 50, "out/large": 200, huge: 290, notes: 100 });
  const ranking = { essential: [".git"], tracked: ["out/kept"], ignored: ["out/small", "out/large"] };
  const { paths } = await capture(root, { maxBytes: 1000 }, { ranking });
  expect(paths).toEqual([".git", ".git/pack", "notes", "out", "out/kept", "out/small"]);
});

test("over the limit on entries, small trees stay whole though the large one's files are smaller", async () => {
  const root = sized({ ...many("a/one", 30), ...many("a/two", 40), "z/deep/notes": 9 });
  const { snapshot, paths } = await capture(root, { maxEntries: 35 });
  expect(paths).toContain("z/deep/notes");
  expect(snapshot).toMatchObject({ entries: 35, skipped: [{ path: "a/two", reason: "over the limit" }] });
});

test("a file over the limit for one file is left out, whatever the other limits", async () => {
  const root = sized({ huge: 0, small: 1 });
  fs.truncateSync(join(root, "huge"), 65 * 1024 ** 3);
  expect(await capture(root, {})).toMatchObject({ paths: ["small"], leftOut: { limits: ["oneFile"] } });
});

test("what was left out is new only once, and is stored as soon as there is room", async () => {
  const root = sized({ a: 600, b: 700 });
  const later = { cacheFile: join(temporaryFolder(), "cache"), since: Number.POSITIVE_INFINITY };
  const whole = await capture(root, {}, later);
  const first = await capture(root, { maxBytes: 1000 }, { ...later, parent: whole.snapshot });
  const again = await capture(root, { maxBytes: 1000 }, { ...later, parent: first.snapshot });
  expect([first.leftOut?.isNew, again.leftOut?.isNew]).toEqual([true, false]);
  fs.rmSync(join(root, "a"));
  const last = await capture(root, { maxBytes: 1000 }, { ...later, parent: again.snapshot });
  expect(last).toMatchObject({ paths: ["b"], leftOut: undefined, snapshot: { bytes: 700, skippedCount: 0 } });
});

test("a snapshot that cannot list every tracked file that it lacks says so", async () => {
  const files = many("src", 150, 1);
  const { snapshot, leftOut } = await capture(
    sized(files),
    { maxBytes: 10 },
    { ranking: { tracked: Object.keys(files) } },
  );
  expect([snapshot.skippedCount, hidesTracked(snapshot)]).toEqual([140, true]);
  expect(leftOut?.others).toEqual({ largest: [{ path: "src", bytes: 140, entries: 140, inPart: true }], count: 1 });
});

test("a scan that gave up is made again, and reaches what matters before its room is used up", () => {
  const junk = (top: string) => Object.assign({}, ...Array.from({ length: 40 }, (_, n) => many(`${top}/${n}`, 5)));
  const root = sized({ ...junk("generated"), ...junk("ignored"), "notes/a/b/c": 1, "src/a/b/c": 1 });
  const partial = { root: { ...fs.statSync(root), path: "" }, listings: new Map() } as never;
  const rankOf = ranksOf({ ...NOTHING, tracked: ["src/a/b/c"], ignored: ["ignored"] });
  const scanning = { place: { root, exclude: [] }, access: new FolderAccess(root), maxItems: 100 };
  const { items, listings, complete } = scanByRank(partial, rankOf, [0, 1, 2, 3], scanning);
  expect(items.map(({ path }) => path)).toEqual(expect.arrayContaining(["notes/a/b/c", "src/a/b/c"]));
  expect([complete, listings.has("ignored")]).toEqual([false, false]);
});

test("any folder is stored within its limits, with all that is missing listed and too large to add", async () => {
  const folders = fc.array(fc.constantFrom("a", "b", "c"), { maxLength: 3 });
  const path = fc.tuple(folders, fc.constantFrom("x", "y", "z")).map(([names, name]) => [...names, name].join("/"));
  const files = fc.dictionary(path, fc.nat(100), { minKeys: 1, maxKeys: 20, noNullPrototype: true });
  const limits = fc.record({ maxBytes: fc.nat(600), maxEntries: fc.nat(30) });
  const property = fc.asyncProperty(files, limits, async (sizes, { maxBytes, maxEntries }) => {
    const { snapshot, paths } = await capture(sized(sizes), { maxBytes, maxEntries }, { ranking: { ignored: ["a"] } });
    for (const [file, size] of Object.entries(sizes)) {
      expect(wasSkipped(snapshot)(file)).toBe(!paths.includes(file));
      const needed = file.split("/").filter((_, end, names) => !paths.includes(names.slice(0, end + 1).join("/")));
      if (needed.length > 0)
        expect(snapshot.bytes + size > maxBytes || paths.length + needed.length > maxEntries).toBe(true);
    }
  });
  await fc.assert(property, { seed: 15, numRuns: 60 });
});
