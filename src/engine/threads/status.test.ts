import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const SOURCE = new URL("../../", import.meta.url);
const TRANSITION =
  /UPDATE tidemark\.threads\b(?:(?!RETURNING)[^`;])*(?:SET|,)\s+(?:status|active_\w+|job_id|head_id) =/;

test("only status.ts changes a thread's status, job, fence or head", () => {
  const writers = readdirSync(SOURCE, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".ts") && !/\.test\.ts$|\/migrations\//.test(path))
    .filter((path) => TRANSITION.test(readFileSync(new URL(path, SOURCE), "utf8")));
  expect(writers).toEqual(["engine/threads/status.ts"]);
});
