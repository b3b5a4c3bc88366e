import { expect, test } from "vitest";
import { runTrial } from "./faults/trial.js";

// This seed kills and stalls replicas inside commits, stalls one past its lease, and crashes and restarts the database.
test("a short seeded run of faults breaks no invariant", { timeout: 480_000 }, async () => {
  const report = await runTrial({ seed: 11, faults: 6, threads: 2 });
  expect(report.violations).toEqual([]);
  expect(report.faults).toHaveLength(6);
  expect(report.attempts).toBeGreaterThan(report.runs);
});
