import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { temporaryFolder } from "../../../test/support/folders.js";
import { collect, digestOf, putRandom } from "../../../test/support/objects.js";
import { CheckpointObjectNotFound, ConfigurationError } from "../../platform/errors.js";
import { CachedCheckpointStore } from "./cache.js";
import { FileCheckpointStore } from "./file.js";

const SIZE = 200_000;
const span = { offset: 70_000, length: 50 };
const spanIn = (bytes: Buffer) => bytes.subarray(70_000, 70_050);

function setUp(maxBytes = 10 * SIZE) {
  const [source, directory] = [temporaryFolder(), temporaryFolder()];
  const inner = new FileCheckpointStore({ directory: source });
  const start = (limit = maxBytes) => new CachedCheckpointStore(inner, { directory, maxBytes: limit });
  const copies = () => readdirSync(directory).map((name) => join(directory, name));
  return { source, directory, inner, downloads: vi.spyOn(inner, "get"), start, cache: start(), copies };
}

test("downloads an object once for any number of spans, also after a restart", async () => {
  const { cache, start, downloads } = setUp();
  const { key, bytes, sha256 } = await putRandom(cache, SIZE);
  const offsets = [0, 65_530, 199_990];
  const spans = await Promise.all(offsets.map((offset) => cache.get(key, { offset, length: 10 })));
  expect(spans).toEqual(offsets.map((offset) => bytes.subarray(offset, offset + 10)));
  expect(await cache.get(key, span)).toEqual(spanIn(bytes));
  expect(digestOf(await start().get(key))).toBe(sha256);
  expect(downloads).toHaveBeenCalledTimes(1);
});

test("drops the least recently used, by an order that survives a restart", async () => {
  const { cache, start, downloads, copies } = setUp(3.5 * SIZE);
  const put = async () => (await putRandom(cache, SIZE)).key;
  const [a, b, c, d] = [await put(), await put(), await put(), await put()];
  for (const key of [a, b, c, a, d, c, a]) await cache.get(key, span);
  expect(downloads.mock.calls.flat()).toEqual([a, b, c, d]);
  expect(copies().reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThanOrEqual(3.5 * SIZE);

  downloads.mockClear();
  const smaller = start(2.5 * SIZE);
  for (const key of [a, c, d]) await smaller.get(key, span);
  expect(downloads.mock.calls.flat()).toEqual([d]);
  expect(copies()).toHaveLength(2);
});

test.each<[string, (own: Buffer, other: Buffer) => Buffer]>([
  ["changed", (own) => own.fill(7, 70_000, 70_100)],
  ["cut between two blocks", (own) => own.subarray(0, 2 * (65_536 + 32))],
  ["emptied", () => Buffer.alloc(0)],
  ["swapped for another object's", (_own, other) => other],
])("a copy that was %s is downloaded again", async (_name, damage) => {
  const { cache, downloads, copies } = setUp();
  const [first, second] = [await putRandom(cache, SIZE), await putRandom(cache, SIZE)];
  await cache.get(first.key);
  const [own = ""] = copies();
  await cache.get(second.key);
  writeFileSync(own, damage(readFileSync(own), readFileSync(copies().find((path) => path !== own) ?? "")));
  for (const _ of [1, 2]) expect(await cache.get(first.key, span)).toEqual(spanIn(first.bytes));
  expect(downloads.mock.calls.flat()).toEqual([first.key, second.key, first.key]);
});

test("never keeps bytes that are damaged at the source", async () => {
  const { source, cache, inner, copies } = setUp();
  const { key, bytes, sha256 } = await putRandom(inner, SIZE);
  writeFileSync(join(source, key), Buffer.alloc(SIZE));
  expect(await cache.get(key, span)).toEqual(Buffer.alloc(span.length));
  expect(copies()).toEqual([]);
  await inner.put(key, bytes, sha256);
  expect(await cache.get(key, span)).toEqual(spanIn(bytes));
});

test("does not hide a lost object from head, list or inner", async () => {
  const { source, cache } = setUp();
  const { key } = await putRandom(cache, SIZE);
  await cache.get(key);
  rmSync(join(source, key));
  expect(await cache.head(key)).toBeUndefined();
  expect(await collect(cache.list(""))).toEqual([]);
  await expect(cache.inner.get(key)).rejects.toThrow(CheckpointObjectNotFound);
});

test("reads only the span of an object that is too large, or not named by a digest", async () => {
  const { cache, downloads, copies } = setUp(SIZE / 2);
  const { key } = await putRandom(cache, SIZE);
  const marker = Buffer.alloc(80_000);
  await cache.put("markers/one", marker, digestOf(marker));
  for (const each of [key, "markers/one"]) await cache.get(each, span);
  expect(downloads.mock.calls).toEqual([
    [key, span],
    ["markers/one", span],
  ]);
  expect(copies()).toEqual([]);
});

test("a download in flight does not bring a deleted object back", async () => {
  const { cache, inner, downloads, copies } = setUp();
  const { key, bytes } = await putRandom(cache, SIZE);
  let deleting: Promise<void> | undefined;
  downloads.mockImplementationOnce(async () => {
    deleting = cache.delete([key]);
    await vi.waitUntil(async () => !(await inner.head(key)), 60_000);
    return bytes;
  });
  await cache.get(key);
  await deleting;
  expect(copies()).toEqual([]);
});

test("a folder that cannot be used is named at start-up, and fails no read", async () => {
  const { directory, cache } = setUp();
  const { key, bytes } = await putRandom(cache.inner, SIZE);
  rmSync(directory, { recursive: true });
  writeFileSync(directory, "");
  await expect(cache.open()).rejects.toThrow(ConfigurationError);
  expect(await cache.get(key, span)).toEqual(spanIn(bytes));
});

test("removes its own unfinished files and no others", async () => {
  const { directory, start } = setUp();
  for (const name of [`${"a".repeat(64)}.partial`, "notes.txt"]) writeFileSync(join(directory, name), "text");
  await start(1).open();
  expect(readdirSync(directory)).toEqual(["notes.txt"]);
  expect(() => start(0)).toThrow(/maxBytes must be a whole number/);
});
