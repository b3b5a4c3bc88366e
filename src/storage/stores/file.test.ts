import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { collect, putRandom } from "../../../test/support/objects.js";
import { ConfigurationError } from "../../platform/errors.js";
import { FileCheckpointStore } from "./file.js";

/** Runs `code` in another process, under `wrapper`, with `store` and `put(key, size)` in scope. Returns its output. */
async function runWithStore(wrapper: string[], directory: string, code: string): Promise<string> {
  const program = `
    import { createHash } from "node:crypto";
    import { readdirSync } from "node:fs";
    import { createJiti } from "jiti";
    const [source, directory] = process.argv.slice(1);
    const { FileCheckpointStore } = await createJiti(source, { fsCache: false }).import(source);
    const store = new FileCheckpointStore({ directory });
    const put = (key, size, bytes = Buffer.alloc(size)) => store.put(key, bytes, createHash("sha256").update(bytes).digest("hex"));
    ${code}`;
  const source = fileURLToPath(new URL("file.ts", import.meta.url));
  const [command = "", ...args] = [
    ...wrapper,
    process.execPath,
    "--input-type=module",
    "-e",
    program,
    source,
    directory,
  ];
  return (await promisify(execFile)(command, args, { env: cleanEnvironment({ UV_USE_IO_URING: "0" }) })).stdout.trim();
}

test("flushes the file before it gets its name, and every folder on the way to it", async () => {
  const parent = temporaryFolder();
  const trace = join(temporaryFolder(), "trace");
  const strace = ["strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,/^rename"];
  await runWithStore(strace, join(parent, "new/store"), 'await put("packs/owner/one", 10)');

  const calls = [...readFileSync(trace, "utf8").matchAll(/fsync\(\d+<(.*?)>|rename\w*\(/g)].map(([, path]) =>
    path === undefined ? "rename" : path.replace(parent, ".").replace(/\.unfinished\/.*/, "temporary"),
  );
  expect(calls.slice(-3)).toEqual(["./new/store/temporary", "rename", "./new/store/packs/owner"]);
  expect(new Set(calls.slice(0, -3))).toEqual(new Set([".", "./new", "./new/store", "./new/store/packs"]));
});

test("a full disk is named, leaves nothing behind and harms nothing", async () => {
  const directory = temporaryFolder();
  const smallDisk = ["bwrap", "--dev-bind", "/", "/", "--size", "1048576", "--tmpfs", directory];
  const output = await runWithStore(
    smallDisk,
    directory,
    `await put("kept", 1000);
     const { name, message } = await put("large", 2 ** 21).catch((error) => error);
     await put("later", 900000);
     console.log(JSON.stringify({ name, message, files: readdirSync(directory, { recursive: true }).sort() }));`,
  );
  expect(JSON.parse(output)).toEqual({
    name: "CheckpointStoreUnavailable",
    message: expect.stringMatching(/could not write large: the disk is full/),
    files: [".unfinished", "kept", "later"],
  });
});

test("a write that is killed shows no object, and a later sweep frees it", async () => {
  const directory = temporaryFolder();
  const killAtRename = ["strace", "-f", "-o", "/dev/null", "-e", "inject=/^rename:signal=SIGKILL"];
  await expect(runWithStore(killAtRename, directory, 'await put("one", 5000)')).rejects.toMatchObject({
    signal: "SIGKILL",
  });

  const store = new FileCheckpointStore({ directory });
  expect(await collect(store.list(""))).toEqual([]);
  const unfinished = join(directory, ".unfinished");
  for (const name of readdirSync(unfinished)) utimesSync(join(unfinished, name), 1000, 1000);
  expect(await store.sweep(new Date(999_000))).toBe(0);
  expect(await store.sweep(new Date(1_001_000))).toBe(5000);
  expect(readdirSync(unfinished)).toEqual([]);
});

test("only the owner can read what is stored", async () => {
  const directory = join(temporaryFolder(), "store");
  const { key } = await putRandom(new FileCheckpointStore({ directory }), 10);
  const modes = ["", "library", key].map((path) => statSync(join(directory, path)).mode & 0o777);
  expect(modes).toEqual([0o700, 0o700, 0o600]);
});

test("makes its folders again after they are removed", async () => {
  const directory = temporaryFolder();
  const store = new FileCheckpointStore({ directory });
  await putRandom(store, 10);
  rmSync(directory, { recursive: true });
  const { key, bytes } = await putRandom(store, 10);
  expect(await store.get(key)).toEqual(bytes);
});

test("does not list files that no key can name", async () => {
  const directory = temporaryFolder();
  mkdirSync(join(directory, "lost+found"));
  for (const name of ["lost+found/a", ".hidden", "README"]) writeFileSync(join(directory, name), "");
  expect(await collect(new FileCheckpointStore({ directory }).list(""))).toEqual([]);
});

test("a path that cannot be a folder is a configuration error", async () => {
  const directory = join(temporaryFolder(), "file");
  writeFileSync(directory, "");
  await expect(new FileCheckpointStore({ directory }).open()).rejects.toThrow(ConfigurationError);
  expect(() => new FileCheckpointStore({ directory: "" })).toThrow(/needs `directory`/);
});
