import { z } from "zod";
import { abortable } from "../../../platform/lifecycle/latch.js";
import type { EvalTurn, Scorer } from "../cases.js";
import type { CheckResult } from "../report.js";
import { clip, show } from "./text.js";

const score = z.preprocess(
  (value) => (typeof value === "boolean" ? { pass: value } : typeof value === "number" ? { score: value } : value),
  z
    .object({ pass: z.boolean(), score: z.number().min(0).max(1), reason: z.string() })
    .partial()
    .refine((given) => given.pass !== undefined || given.score !== undefined),
);

export async function checkWithScorer(scorer: Scorer, threshold: number, turn: EvalTurn): Promise<CheckResult> {
  const returned = await abortable(Promise.resolve(scorer(turn)), turn.signal);
  const given = score.safeParse(returned).data;
  if (!given) {
    const expected = "true, false, a number from 0 to 1, or { pass, score, reason }";
    return { check: "scorer", passed: false, expected, actual: show(returned) };
  }
  return {
    check: "scorer",
    passed: given.pass ?? (given.score ?? 0) >= threshold,
    score: given.score,
    expected: given.pass === undefined ? `at least ${threshold}` : "to pass",
    actual: `${given.pass ?? given.score}${given.reason ? `: ${clip(given.reason)}` : ""}`,
  };
}
