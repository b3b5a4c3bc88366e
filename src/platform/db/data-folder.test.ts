import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../test/support/folders.js";
import { openDataFolder } from "./data-folder.js";

test("never has two holders, however long its path, and keeps its replica id", async () => {
  const path = join(temporaryFolder(), "long ".repeat(40));
  const results = await Promise.allSettled([1, 2, 3].map(() => openDataFolder(path)));
  const holders = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  expect(holders).toHaveLength(1);
  holders[0].announce("http://127.0.0.1:1");
  await expect(openDataFolder(path)).rejects.toMatchObject({ holder: { pid: process.pid, url: "http://127.0.0.1:1" } });
  await holders[0].release();
  const next = await openDataFolder(path);
  expect(next.replicaId).toBe(holders[0].replicaId);
  await next.release();
});

test("says why a path cannot be one", async () => {
  const file = join(temporaryFolder(), "file");
  writeFileSync(file, "");
  await expect(openDataFolder(file)).rejects.toThrow(/Cannot use .*file as the data folder/);
});
