import { expect, test } from "vitest";
import { FaultBudget } from "./faults/injection.js";
import { runTrial } from "./faults/trial.js";

// This seed begins with a kill at a claim, freezes, a partition and a silence. The threads are Claude with approvals,
// Codex and a graph.
test("a short seeded run of faults breaks no invariant", { timeout: 480_000 }, async () => {
  const { violations, faults, attempts, threads } = await runTrial({
    seed: 14_824,
    budget: new FaultBudget(8),
    threads: 3,
  });
  expect(violations).toEqual([]);
  expect(faults).toHaveLength(8);
  expect(attempts).toBeGreaterThan(threads.flatMap(({ runs }) => runs).length);
});
