import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";
import { bytePath, folderState, folderWith, noise, writeFiles } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { MemoryPacks } from "../../../test/support/memory-packs.js";
import { SnapshotFolder, type SnapshotFolderOptions } from "./folder.js";

async function roundTrip(directory: string, options?: SnapshotFolderOptions) {
  const packs = new MemoryPacks();
  const snapshot = await packs.capture(new SnapshotFolder(directory, options));
  const copy = join(temporaryFolder(), "not", "there", "yet");
  await new SnapshotFolder(copy).restore(snapshot, { source: packs });
  return { snapshot, copy, packs };
}

describe("a restored folder", () => {
  test("has the same contents, modes, empty folders, links and names", async () => {
    const root = folderWith({
      "run.sh": "#!/bin/sh\n",
      secret: "s",
      empty: "",
      "read-only/inner": "x",
      ["n".repeat(200)]: "long",
      "a/b": "sorts before a.b",
      "a.b": "",
      "line\nbreak \\ é 😀": "odd",
      large: noise(14_000_000),
    });
    fs.chmodSync(join(root, "run.sh"), 0o755);
    fs.chmodSync(join(root, "secret"), 0o600);
    fs.chmodSync(join(root, "a/b"), 0o666);
    fs.chmodSync(join(root, "read-only"), 0o555);
    fs.mkdirSync(join(root, "hollow"));
    fs.chmodSync(join(root, "hollow"), 0o3775);
    fs.mkdirSync(bytePath(root, "\xff\xfe"));
    fs.writeFileSync(bytePath(root, "\xff\xfe/caf\xe9"), "latin-1");
    fs.symlinkSync(Buffer.from("/nowhere/\xff", "latin1"), join(root, "dangling"));
    fs.symlinkSync("loop", join(root, "loop"));
    fs.linkSync(join(root, "secret"), join(root, "a/same"));
    fs.linkSync(join(root, "empty"), join(root, "hollow-file"));

    const { snapshot, copy } = await roundTrip(root);
    expect(folderState(copy)).toEqual(folderState(root));
    expect(snapshot).toMatchObject({ entries: Object.keys(folderState(root)).length, skippedCount: 0 });
    expect(fs.statSync(copy).mode).toBe(fs.statSync(root).mode);
  });

  test("has the same times to the microsecond, before 1970 and after 2038", async () => {
    const times = ["1700000000.123456", "1700000000.999999", "0", "-86400.000001", "4102444800.000001"];
    const root = folderWith(Object.fromEntries(times.map((_, i) => [`f${i}`, "x"])));
    for (const [i, time] of times.entries()) execFileSync("touch", ["-d", `@${time}`, join(root, `f${i}`)]);
    const { copy } = await roundTrip(root);
    expect(folderState(copy, 1000n)).toEqual(folderState(root, 1000n));
  });

  test("keeps holes, and fills zeros that were written", async () => {
    const root = folderWith({ filled: Buffer.alloc(3_000_000) });
    const fd = fs.openSync(join(root, "sparse"), "w");
    fs.writeSync(fd, "middle", 20_000_001);
    fs.ftruncateSync(fd, 40_000_000);
    fs.closeSync(fd);
    const { copy, packs } = await roundTrip(root);
    expect(folderState(copy)).toEqual(folderState(root));
    expect(fs.statSync(join(copy, "sparse")).blocks * 512).toBeLessThan(100_000);
    expect(fs.statSync(join(copy, "filled")).blocks * 512).toBeGreaterThanOrEqual(3_000_000);
    expect(packs.writtenBytes).toBeLessThan(2000);
  });

  test("runs Python from a virtualenv, and has git's staged work", async () => {
    const root = folderWith({ tracked: "one\n", ".gitignore": "ignored\nenv\n", ignored: "kept" });
    const run = (command: string, ...args: string[]) => {
      return execFileSync(command, args, { cwd: root, env: cleanEnvironment(), encoding: "utf8" });
    };
    run("python3", "-m", "venv", "--without-pip", "env");
    run("git", "init", "-q");
    run("git", "add", "tracked");
    fs.appendFileSync(join(root, "tracked"), "two\n");
    const status = run("git", "status", "--porcelain", "--ignored");
    const { snapshot, packs } = await roundTrip(root);
    fs.rmSync(root, { recursive: true });
    await new SnapshotFolder(root).restore(snapshot, { source: packs });
    expect(run("env/bin/python", "-c", "import sys; print(sys.prefix)").trim()).toBe(join(root, "env"));
    expect(run("git", "status", "--porcelain", "--ignored")).toBe(status);
    expect(status).toContain("AM tracked");
  });

  test("of an empty folder needs no pack", async () => {
    const { snapshot, copy } = await roundTrip(temporaryFolder());
    expect(snapshot).toMatchObject({ packs: [], entries: 0, bytes: 0 });
    expect(fs.readdirSync(copy)).toEqual([]);
  });
});

describe("a capture", () => {
  test("skips and reports a FIFO and a socket", async () => {
    const root = folderWith({ kept: "x" });
    execFileSync("mkfifo", [join(root, "pipe")]);
    const server = createServer().listen(join(root, "socket"));
    await once(server, "listening");
    const { snapshot, copy } = await roundTrip(root).finally(() => server.close());
    expect(snapshot.skipped).toEqual([
      { path: "pipe", reason: "FIFO" },
      { path: "socket", reason: "socket" },
    ]);
    expect(fs.readdirSync(copy)).toEqual(["kept"]);
  });

  test("reports the first hundred of many skipped entries", async () => {
    const root = temporaryFolder();
    execFileSync(
      "mkfifo",
      Array.from({ length: 130 }, (_, i) => join(root, `pipe-${i}`)),
    );
    const { snapshot } = await roundTrip(root);
    expect([snapshot.skipped.length, snapshot.skippedCount]).toEqual([100, 130]);
  });

  test("skips what is nested too deeply, and a restore clears it away", async () => {
    const root = temporaryFolder();
    const nest = "for (let i = 0; i < 2300; i++) { fs.mkdirSync('d'); process.chdir('d'); }";
    execFileSync(process.execPath, ["-e", nest], { cwd: root, env: cleanEnvironment() });
    const { snapshot, packs } = await roundTrip(root);
    expect(snapshot).toMatchObject({ entries: 1920, skipped: [{ reason: "path too long" }] });
    const empty = await packs.capture(new SnapshotFolder(temporaryFolder()));
    await new SnapshotFolder(root).restore(empty, { source: packs });
    expect(fs.readdirSync(root)).toEqual([]);
  });

  test("keeps a link to a folder outside as text", async () => {
    const outside = folderWith({ private: "never read" });
    const root = temporaryFolder();
    fs.symlinkSync(outside, join(root, "out"));
    const { snapshot, copy } = await roundTrip(root);
    expect(snapshot).toMatchObject({ entries: 1, bytes: 0 });
    expect(fs.readlinkSync(join(copy, "out"))).toBe(outside);
  });

  test.each([
    {
      exclude: ["*.log", "build/", "!keep.log"],
      kept: ["A.LOG", "keep.log", "projects", "projects/build", "projects/é"],
    },
    { exclude: ["/*", "!/projects", "é"], kept: ["projects", "projects/b.log", "projects/build"] },
  ])("leaves out $exclude", async ({ exclude, kept }) => {
    const names = ["a.log", "A.LOG", "keep.log", "build/out", "projects/build", "projects/b.log", "projects/é"];
    const { copy } = await roundTrip(folderWith(Object.fromEntries(names.map((name) => [name, ""]))), { exclude });
    expect(fs.readdirSync(copy, { recursive: true }).sort()).toEqual(kept);
  });

  test("of a missing folder says so", async () => {
    const missing = join(temporaryFolder(), "missing");
    await expect(roundTrip(missing)).rejects.toMatchObject({
      name: "FolderNotFound",
      message: expect.stringContaining(missing),
    });
  });
});

describe("over a limit", () => {
  test("the error names the largest paths, nothing is written, and the last snapshot stays good", async () => {
    const root = folderWith({ "repository/src/main.rs": "fn main() {}" });
    const packs = new MemoryPacks();
    const folder = new SnapshotFolder(root, { limits: { maxBytes: 1024 ** 2 } });
    const before = folderState(root);
    const first = await packs.capture(folder);
    for (let i = 0; i < 12; i++) writeFiles(root, { [`repository/target/${i}.o`]: noise(128 * 1024) });

    await expect(packs.capture(folder, first)).rejects.toMatchObject({
      name: "CheckpointTooLarge",
      kind: "too-large",
      message:
        "Checkpoint is 1.5 MiB, over the 1 MiB limit. Largest: repository/target (1.5 MiB). " +
        "Exclude it or raise sandbox.maxBytes.",
    });
    expect(packs.writtenBytes).toBe(0);
    await folder.restore(first, { source: packs });
    expect(folderState(root)).toEqual(before);
  });

  test("of entries, the error names the fullest folders", async () => {
    const names = Array.from({ length: 30 }, (_, i) => [`${i < 19 ? "cache" : "logs"}/${i}`, ""]);
    await expect(roundTrip(folderWith(Object.fromEntries(names)), { limits: { maxEntries: 31 } })).rejects.toThrow(
      "Checkpoint has 32 entries, over the limit of 31. Largest: cache (20 entries), logs (12 entries). " +
        "Exclude them or raise sandbox.maxEntries.",
    );
  });

  test("is not reached by a folder that is exactly at it", async () => {
    const { snapshot } = await roundTrip(folderWith({ a: "123" }), { limits: { maxBytes: 3, maxEntries: 1 } });
    expect(snapshot).toMatchObject({ bytes: 3, entries: 1 });
  });
});
