import { expect, test, vi } from "vitest";
import { deferred } from "../lifecycle/latch.js";
import { sharingReads } from "./shared-reads.js";

test("equal queries share an answer, but never one that was asked for before them", async () => {
  const answer = deferred<void>();
  let sent = 0;
  const query = async () => {
    const number = ++sent;
    await answer.promise;
    return [number];
  };
  const db = sharingReads({ query, script: query });
  const together = [db.query("a", [1]), db.query("a", [1]), db.query("a", [2]), db.query("b", [1])];
  await vi.waitUntil(() => sent === 3);
  const later = db.query("a", [1]);
  answer.resolve();
  expect(await Promise.all([...together, later])).toEqual([[1], [1], [2], [3], [4]]);
});
