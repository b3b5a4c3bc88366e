import fc from "fast-check";
import { expect, test } from "vitest";
import { folderWith, manyFiles, writeFiles } from "../../../test/support/folder-state.js";
import { MemoryPacks } from "../../../test/support/memory-packs.js";
import { CheckpointDamaged, TidemarkError } from "../../platform/errors.js";
import { checkSnapshot, parseSnapshot } from "./check.js";
import { SnapshotFolder } from "./folder.js";
import { DEFAULT_LIMITS, type PackRef } from "./types.js";

const packs = new MemoryPacks();
const snapshot = await packs.capture(new SnapshotFolder(folderWith({ a: "12345" })));
const pack = snapshot.packs[0] as PackRef;
const options = { source: packs, limits: DEFAULT_LIMITS };

test("parseSnapshot accepts a snapshot, and names an unknown format", () => {
  expect(parseSnapshot(snapshot)).toEqual(snapshot);
  expect(() => parseSnapshot({ format: 2, other: true })).toThrow(/format 2.*Upgrade/);
});

test.each([
  [{ extra: 1 }, "only format"],
  [{ format: "1" }, "format"],
  [{ bytes: -1 }, "bytes"],
  [{ entries: 1.5 }, "entries"],
  [{ root: null }, "root"],
  [{ packs: [pack, pack] }, "distinct"],
  [{ packs: [{ ...pack, digest: "../../etc/passwd" }] }, "packs[].digest"],
  [{ packs: [{ ...pack, size: 2 ** 30 }] }, "packs[].size"],
  [{ skipped: [{ path: "p".repeat(10_000), reason: "" }], skippedCount: 1 }, "skipped[].path"],
  [{ skipped: [{ path: "p", reason: "" }] }, "skippedCount"],
])("parseSnapshot refuses change %#", (change, field) => {
  expect(() => parseSnapshot({ ...snapshot, ...change })).toThrow(field);
});

test("parseSnapshot throws only its own errors", () => {
  const key = fc.constantFrom("root", "packs", "skipped", "format");
  const property = fc.property(key, fc.array(fc.anything(), { minLength: 1 }), (name, value) => {
    expect(() => parseSnapshot({ ...snapshot, [name]: value })).toThrow(TidemarkError);
    expect(() => parseSnapshot(value[0])).toThrow(TidemarkError);
  });
  fc.assert(property, { seed: 1 });
});

test("checkSnapshot enforces the limits", async () => {
  for (const limits of [{ maxBytes: 4 }, { maxEntries: 0 }]) {
    const checking = checkSnapshot(snapshot, { source: packs, limits: { ...DEFAULT_LIMITS, ...limits } });
    await expect(checking).rejects.toMatchObject({ name: "CheckpointTooLarge" });
  }
});

test("having seen a file list does not excuse wrong claims about it", async () => {
  await checkSnapshot(snapshot, options);
  const spare = { digest: "0".repeat(64), size: 100 };
  for (const claims of [{ bytes: 4 }, { packs: [] }, { packs: [{ ...pack, size: 20 }] }, { packs: [pack, spare] }]) {
    await expect(checkSnapshot({ ...snapshot, ...claims }, options)).rejects.toBeInstanceOf(CheckpointDamaged);
  }
});

test("checkSnapshot reads no contents, and after an edit only the pages that changed", async () => {
  const root = folderWith(manyFiles(3000, 1000));
  const folder = new SnapshotFolder(root);
  const services = { source: packs, sink: packs };
  const first = await folder.capture(services);
  packs.resetCounts();
  await checkSnapshot(first, options);
  const whole = packs.readBytes;
  expect(whole).toBeLessThan(first.bytes / 10);

  writeFiles(root, { "files/17/new": "new" });
  const second = await folder.capture({ parent: first, ...services });
  packs.resetCounts();
  await checkSnapshot(second, options);
  expect(packs.readBytes).toBeGreaterThan(0);
  expect(packs.readBytes).toBeLessThan(whole / 5);
});
