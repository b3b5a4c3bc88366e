import { expect, test } from "vitest";
import { runTrial } from "./faults/trial.js";

test("a short seeded run of faults breaks no invariant", { timeout: 480_000 }, async () => {
  const report = await runTrial({ seed: 1, faults: 12, threads: 4 });
  expect(report.violations).toEqual([]);
  expect(report.faults).toHaveLength(12);
  expect(report.attempts).toBeGreaterThan(report.runs);
});
