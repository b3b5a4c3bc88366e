// Checks of what each thread's steps did. Each yields a sentence for every violation that it finds.
import { isDeepStrictEqual } from "node:util";
import type { Server } from "../../support/server.js";
import type { Effect } from "./witness.js";
import type { AcceptedRun, ThreadRecord } from "./workload.js";

/** How many steps before the last that began a graph's next attempt may go back. */
const MAY_REPEAT: Record<string, number> = { sync: 0, async: 1, exit: Number.POSITIVE_INFINITY };

function stepsOf({ turns }: ThreadRecord): string[] {
  return turns.flatMap((steps, turn) => Array.from({ length: steps }, (_, step) => `${turn}.${step}`));
}

async function* filesAndMessagesHoldEachStepOnce(replica: Server, thread: ThreadRecord): AsyncGenerator<string> {
  const [steps, last] = [stepsOf(thread), thread.runs.at(-1) as AcceptedRun];
  const log = await replica.file(last, "log");
  if (log !== `${steps.join("\n")}\n`) yield `took ${steps}, and its file has: ${log}`;
  const messages = (await replica.ended(last)).values.messages ?? [];
  const results = messages
    .filter(({ type }) => type === "tool")
    .map(({ content }) => /did ([\d.]+)/.exec(JSON.stringify(content))?.[1] ?? content);
  if (!isDeepStrictEqual(results, steps)) yield `took ${steps}, and its values have ${results}.`;
  const replies = messages.filter(({ content }) => /Turn \d+ is done/.test(JSON.stringify(content))).length;
  if (replies !== thread.turns.length) yield `has ${replies} replies to ${thread.turns.length} turns.`;
}

/** A call may run again only after a new approval, which was asked for with the warning that it may have run. */
function* eachApprovalRunsOneCall(thread: ThreadRecord, effects: Effect[]): Generator<string> {
  for (const step of stepsOf(thread)) {
    const approvals = thread.answered.filter((answered) => answered.step === step);
    const ran = effects.filter((effect) => effect.step === step).length;
    if (ran < 1 || ran > approvals.length)
      yield `had ${step} approved ${approvals.length} times, and ran it ${ran} times.`;
    if (approvals.some(({ again }, index) => again !== index > 0)) {
      yield `was asked about ${step} with these warnings of an unknown outcome: ${approvals.map(({ again }) => again)}.`;
    }
  }
}

async function* stateHoldsEachStepOnce(replica: Server, thread: ThreadRecord): AsyncGenerator<string> {
  const steps = stepsOf(thread);
  const { log } = (await replica.client.threads.getState<{ log: string[] }>(thread.threadId)).values;
  if (!isDeepStrictEqual(log, steps)) yield `took ${steps}, and its state has ${log}.`;
  const asked = thread.answered.map(({ step }) => step);
  if (thread.kind.asks && !isDeepStrictEqual(asked, steps)) yield `took ${steps}, and asked about ${asked}.`;
}

function* noStoredStepRunsAgain(thread: ThreadRecord, effects: Effect[]): Generator<string> {
  const place = ({ step }: Effect): number => Number(step.split(".")[1]);
  for (const step of stepsOf(thread)) if (!effects.some((effect) => effect.step === step)) yield `never ran ${step}.`;
  for (const { run_id, durability } of thread.runs) {
    const ofRun = effects.filter(({ run }) => run === run_id);
    for (const effect of ofRun) {
      const repeats = (other: Effect): boolean =>
        other.attempt === effect.attempt
          ? other !== effect && other.step === effect.step
          : other.attempt < effect.attempt && place(other) - place(effect) > (MAY_REPEAT[durability] as number);
      const earlier = ofRun.find(repeats);
      if (earlier) {
        yield `ran ${effect.step} in attempt ${effect.attempt} of the ${durability} run ${run_id}, after attempt ${earlier.attempt} had begun ${earlier.step}.`;
      }
    }
  }
}

export async function* checkSteps(replica: Server, thread: ThreadRecord, allEffects: Effect[]): AsyncGenerator<string> {
  const { index, threadId, kind } = thread;
  const effects = allEffects.filter((effect) => effect.thread === index);
  const checks = kind.graph
    ? [stateHoldsEachStepOnce(replica, thread), noStoredStepRunsAgain(thread, effects)]
    : [filesAndMessagesHoldEachStepOnce(replica, thread), kind.asks ? eachApprovalRunsOneCall(thread, effects) : []];
  for (const check of checks) for await (const found of check) yield `Thread ${threadId} (${kind.name}) ${found}`;
}
