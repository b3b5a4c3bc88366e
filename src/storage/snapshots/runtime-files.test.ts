// The engine as a sandbox has it: bundled, beside its runtime files, with no node_modules, and not as root.
import { execFile } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { runtimeFiles } from "./runtime-files.js";

const PRELUDE = `
  import fs from "node:fs";
  import { randomBytes } from "node:crypto";
  import { SnapshotFolder } from "./folder.js";
  import { SnapshotReader } from "./reader.js";
  if (process.getuid() === 0) { process.setgid(65534); process.setuid(65534); }
  fs.mkdirSync("packs");
  const store = {
    put: (digest, bytes) => fs.promises.writeFile("packs/" + digest, bytes),
    read: async (digest, offset, length) => (await fs.promises.readFile("packs/" + digest)).subarray(offset, offset + length),
  };
  const services = { source: store, sink: store };
  const report = (value) => console.log(JSON.stringify(value));
  const modes = (...paths) => paths.map((path) => (fs.lstatSync(path).mode & 0o7777).toString(8));
`;

/** Resolves only if the program ends by itself, so no test here passes if an idle worker keeps it alive. */
async function runBundled(program: string, leaveOut?: string): Promise<unknown> {
  const [bundles, cwd] = [temporaryFolder(), temporaryFolder()];
  for (const { source, name } of runtimeFiles()) if (name !== leaveOut) fs.copyFileSync(source, join(bundles, name));
  const outfile = join(bundles, "guest.mjs");
  const stdin = { contents: PRELUDE + program, resolveDir: import.meta.dirname };
  await build({ stdin, outfile, bundle: true, platform: "node", format: "esm" });
  for (const name of ["", ...fs.readdirSync(bundles)]) fs.chmodSync(join(bundles, name), 0o755);
  fs.chmodSync(cwd, 0o777);
  const { stdout } = await promisify(execFile)(process.execPath, [outfile], { cwd, env: cleanEnvironment() });
  return JSON.parse(stdout);
}

test("entries that their owner locked are captured, restored, replaced and removed", async () => {
  const result = await runBundled(`
    process.umask(0o077);
    fs.mkdirSync("a/locked/inner", { recursive: true });
    fs.mkdirSync("a/read-only");
    for (const path of ["a/locked/inner/file", "a/read-only/file", "a/hidden"]) fs.writeFileSync(path, "one");
    fs.chmodSync("a/read-only/file", 0o444);
    fs.linkSync("a/hidden", "a/read-only/link");
    for (const path of ["a/locked/inner/file", "a/locked/inner", "a/locked", "a/hidden"]) fs.chmodSync(path, 0);
    fs.chmodSync("a/read-only", 0o555);
    const a = new SnapshotFolder("a");
    const first = await a.capture(services);
    const afterCapture = modes("a/locked", "a/hidden");
    const again = await a.capture({ parent: first, ...services });

    fs.mkdirSync("mount/b", { recursive: true });
    fs.chmodSync("mount", 0o555);
    const b = new SnapshotFolder("mount/b");
    await b.restore(first, services);
    fs.chmodSync("a/read-only/file", 0o644);
    fs.writeFileSync("a/read-only/file", "two");
    fs.chmodSync("a", 0o555);
    const second = await a.capture({ parent: again, ...services });
    await b.restore(second, services);
    const restored = modes("mount/b", "mount/b/locked", "mount/b/hidden", "mount/b/read-only", "mount/b/read-only/file");
    const { uid, nlink } = fs.lstatSync("mount/b/hidden");
    const copy = await new SnapshotFolder("mount/b").capture(services);
    let deepest = "";
    for await (const piece of new SnapshotReader(copy, store).read("locked/inner/file")) deepest += Buffer.from(piece);
    const replaced = fs.readFileSync("mount/b/read-only/file", "utf8");

    fs.mkdirSync("empty");
    await b.restore(await new SnapshotFolder("empty").capture(services), services);
    report({
      counts: [first.entries, first.skippedCount], afterCapture, unchanged: JSON.stringify(again) === JSON.stringify(first),
      restored, owned: uid === process.getuid(), nlink, deepest, replaced, left: fs.readdirSync("mount/b"),
    });
  `);
  expect(result).toEqual({
    counts: [7, 0],
    afterCapture: ["0", "0"],
    unchanged: true,
    restored: ["555", "0", "0", "555", "644"],
    owned: true,
    nlink: 2,
    deepest: "one",
    replaced: "two",
    left: [],
  });
});

test("it works without the native addon, and a stream that is dropped half-way does not keep it alive", async () => {
  const program = `
    fs.mkdirSync("a");
    fs.writeFileSync("a/file", randomBytes(5_000_000).toString("hex"));
    const snapshot = await new SnapshotFolder("a").capture(services);
    await new SnapshotFolder("b").restore(snapshot, services);
    await new SnapshotReader(snapshot, store).read("file")[Symbol.asyncIterator]().next();
    report(fs.readFileSync("a/file").equals(fs.readFileSync("b/file")));
  `;
  expect(await runBundled(program, "zstd.node")).toBe(true);
});

test("a 300 MB file goes to a slow store and back in bounded memory", async () => {
  const result = await runBundled(`
    fs.mkdirSync("a");
    const part = Buffer.alloc(10_000_000);
    const { randomFillSync, createHash } = await import("node:crypto");
    const original = createHash("sha256");
    for (let i = 0; i < 30; i++) fs.appendFileSync("a/large", randomFillSync(part)), original.update(part);
    let readBeforeStored;
    let stored = 0;
    const put = async (digest, bytes) => {
      await new Promise((resolve) => setTimeout(resolve, 50));
      await store.put(digest, bytes);
      stored += bytes.length;
    };
    const onRead = () => (readBeforeStored = 300_000_000 - stored);
    const snapshot = await new SnapshotFolder("a").capture({ source: store, sink: { put }, onRead });
    await new SnapshotFolder("b").restore(snapshot, services);
    const peak = process.resourceUsage().maxRSS * 1024;
    const copy = createHash("sha256");
    for await (const piece of fs.createReadStream("b/large")) copy.update(piece);
    report({ same: copy.digest("hex") === original.digest("hex"), readBeforeStored, peak });
  `);
  const { same, readBeforeStored, peak } = result as { same: boolean; readBeforeStored: number; peak: number };
  expect(same).toBe(true);
  expect(readBeforeStored).toBeLessThan(80_000_000);
  expect(peak).toBeLessThan(600_000_000);
});
