import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../test/support/folders.js";
import { awaitText } from "./await-text.js";

test("finds texts however far back and across blocks, but only in complete lines", async () => {
  const path = join(temporaryFolder(), "transcript");
  writeFileSync(path, `first\nacross${" ".repeat(4 * 256 * 1024 - 8)}\nlast`);
  expect(await awaitText(path, ["first", "across"], 0)).toBe(true);
  expect(await awaitText(path, ["last"], 0)).toBe(false);
  const waiting = awaitText(path, ["first", "last"], 60_000);
  appendFileSync(path, "\n");
  expect(await waiting).toBe(true);
});
