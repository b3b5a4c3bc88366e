// The fixture is a stored snapshot of the first release. Never make it again: if this fails, users' data is unreadable.
import fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bytePath } from "../../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../../test/support/folders.js";
import { MemoryPacks } from "../../../../test/support/memory-packs.js";
import { checkSnapshot, parseSnapshot } from "../check.js";
import { SnapshotFolder } from "../folder.js";
import { DEFAULT_LIMITS } from "../types.js";

test("a snapshot stored in format 1 passes the check and restores", async () => {
  const fixture = JSON.parse(fs.readFileSync(new URL("format-1.fixture.json", import.meta.url), "utf8"));
  const source = new MemoryPacks();
  for (const [digest, text] of Object.entries<string>(fixture.packs))
    await source.put(digest, Buffer.from(text, "base64"));
  const snapshot = parseSnapshot(fixture.snapshot);
  await checkSnapshot(snapshot, { source, limits: DEFAULT_LIMITS });
  const root = temporaryFolder();
  await new SnapshotFolder(root).restore(snapshot, { source });

  const read = (path: string) => fs.readFileSync(bytePath(root, path), "latin1");
  const stat = (path: string) => fs.lstatSync(join(root, path), { bigint: true });
  expect(read("caf\xe9")).toBe("two");
  expect(read("chunked")).toBe("tidemark ".repeat(100_000));
  expect(read("sparse")).toBe("start".padEnd(1_000_000, "\0"));
  expect(stat("sparse").blocks).toBeLessThan(200n);
  expect(stat("script")).toMatchObject({ mode: 0o100755n, mtimeMs: -1500n, ino: stat("many/link").ino });
  expect(stat("many").mtimeNs / 1000n).toBe(1_700_000_000_123_456n);
  expect(fs.readlinkSync(join(root, "symlink"))).toBe("../outside");
  expect(fs.readdirSync(join(root, "many"))).toHaveLength(151);
});
