import { expect, onTestFinished, test } from "vitest";
import { createDatabase } from "../support/postgres.js";
import { fuzz } from "./fuzz.js";
import { startTarget } from "./targets.js";

test("no request made from the OpenAPI document fails the server, and every answer is as documented", async () => {
  const target = await startTarget(await createDatabase());
  onTestFinished(target.close);
  const { problems, neverAccepted, operations } = await fuzz(target, { seed: 1, rounds: 1, tries: 4 });
  expect(problems).toEqual([]);
  // A fuzzer whose requests are all refused would prove nothing.
  expect(neverAccepted.length, neverAccepted.join()).toBeLessThan(operations / 10);
}, 300_000);
