import { randomUUID } from "node:crypto";
import type { ActionRequest, Call, Decision, Outcome } from "../../../client/wire/approvals.js";
import { noticeEvent } from "../../../engine/events/event.js";
import type { Attempt } from "../../../engine/runs/agent.js";
import type { Write } from "../../../engine/runs/change.js";
import type { Queryable } from "../../../platform/db/database.js";
import { messageOf, TidemarkError } from "../../../platform/errors.js";
import type { JsonObject } from "../../../platform/json.js";
import { isMcpName, type ToolList, widenGuards } from "../tool-names.js";
import { MAX_CALLS } from "./answer.js";
import { type ApprovalPolicy, needsApproval } from "./policy.js";
import { type Approval, approvalIn, decidedArgs, isSameCall, pendingError, toRequest } from "./request.js";
import { callsInDoubt, callsOfRun, type DecidedCall, setOutcome } from "./rows.js";

export type Verdict =
  /** Run it with `args`, which a person may have edited. `note` is for the model. */
  | { type: "run"; args: JsonObject; approved: boolean; note?: string }
  /** Do not run it, and give the model `message` as its result. */
  | { type: "skip"; message: string; failed: boolean }
  /** Do not run it, and end the turn. The thread then waits for a person. */
  | { type: "ask" };

/** Stands between a harness and its tools. */
export interface Approvals {
  /** Whether the operator wants any call approved. */
  readonly required: boolean;
  /** The calls that the thread was interrupted at, and whose decisions `check` has not handed out yet. */
  readonly answers: { call: Call; decision: Decision }[];
  /** Call it once the harness has its tools. Returns a notice for each name in the policy that matches none. */
  learnTools(list: ToolList): string[];
  /** Whether a call needs a person. Asking commits to nothing. */
  isGated(call: Omit<Call, "id">): Promise<boolean>;
  /**
   * Call before every tool call. A decision goes to the first call with the same name and arguments, and to no other.
   * If this rejects, the call must not run. The next step must hold the results of the calls that it allowed.
   * `gated` takes the place of the policy's answer, for a call that is judged by the calls inside it.
   */
  check(call: Call, gated?: boolean): Promise<Verdict>;
}

type Action = Omit<ActionRequest, "description">;

const MAY_HAVE_RUN = "An earlier try at this call was cut off, and may have done some or all of its work.";

function toVerdict({ action, decision }: DecidedCall, inDoubt: boolean): Verdict {
  if (decision.type === "respond") return { type: "skip", message: decision.message, failed: false };
  const warning = inDoubt || action.outcomeUnknown ? [MAY_HAVE_RUN] : [];
  if (decision.type === "reject") {
    const lead = action.question ? "The user did not answer." : "The user rejected this call, so it was not run.";
    const reason = decision.message ? [`Reason: ${decision.message}`] : [];
    return { type: "skip", message: [lead, ...warning, ...reason].join(" "), failed: true };
  }
  const args = decidedArgs(action, decision);
  const edited = !action.question && (decision.type === "edit" || action.originalArgs);
  const edit = edited ? [`The user edited this call, and it ran with these arguments: ${JSON.stringify(args)}`] : [];
  return { type: "run", args, approved: true, note: [...warning, ...edit].join(" ") || undefined };
}

/** The approvals of one attempt. */
export class ApprovalGate implements Approvals {
  readonly required: boolean;
  readonly #asked: Action[] = [];
  /** Stored with the next checkpoint. */
  readonly #outcomes = new Map<DecidedCall, Outcome>();
  /** The policy as it applies to `#tools`. While they are unknown, that errs towards asking. */
  #applied: ApprovalPolicy;
  #tools: readonly string[] = [];

  private constructor(
    private readonly attempt: Attempt,
    private readonly policy: ApprovalPolicy,
    private decided: DecidedCall[],
    private readonly doubts: DecidedCall[],
  ) {
    this.required = Boolean(policy.requireApproval);
    this.#applied = policy;
    this.learnTools({ servers: [], tools: [] });
    if (decided.some((call) => this.#needsAskingAgain(call))) this.#askAgain();
  }

  static async open(db: Queryable, attempt: Attempt, policy: ApprovalPolicy): Promise<ApprovalGate> {
    const { base } = attempt;
    const { threadId, runId, request, continuing } = attempt.run;
    const pending = approvalIn(base?.state.tasks);
    if (pending && !request.command) throw pendingError(threadId, pending);
    const calls = request.command ? await callsOfRun(db, runId) : [];
    if (request.command && !continuing && pending?.value.actionRequests.length !== calls.length) {
      const message = `Thread ${threadId} no longer waits for the approval that this run answers.`;
      throw new TidemarkError("ApprovalNotPending", "conflict", message);
    }
    const open = calls.filter(({ outcome }) => outcome === "waiting" || outcome === "started");
    const doubts = base && (request.command || policy.requireApproval) ? await callsInDoubt(db, threadId) : [];
    return new ApprovalGate(attempt, policy, open, doubts);
  }

  get answers(): Approvals["answers"] {
    return this.decided.map(
      ({ action: { toolCallId: id, name, args, originalArgs, subagent, question }, decision }) => ({
        call: { id, name, args: originalArgs ?? args, subagent, question },
        decision,
      }),
    );
  }

  /** Whether the turn must end at an interrupt. If so from the start, the harness is not to be started. */
  get asking(): boolean {
    return this.#asked.length > 0;
  }

  learnTools(list: ToolList): string[] {
    const { requireApproval } = this.policy;
    if (!Array.isArray(requireApproval)) return [];
    const { patterns, notices } = widenGuards(requireApproval, list);
    this.#applied = { requireApproval: patterns };
    this.#tools = list.tools;
    return notices;
  }

  async check(call: Call, gated?: boolean): Promise<Verdict> {
    const matching = this.decided.filter(({ action, decision }) => isSameCall(call, action, decision));
    const decided = matching.find(({ action }) => action.toolCallId === call.id) ?? matching[0];
    if (decided) return this.#handOut(decided);
    if (!(gated ?? (await this.isGated(call)))) return { type: "run", args: call.args, approved: false };
    if (this.#asked.length >= MAX_CALLS) {
      return { type: "skip", message: `Not run: ${MAX_CALLS} other calls wait for approval already.`, failed: true };
    }
    const { id: toolCallId, name, args, subagent, question } = call;
    if (!this.#asked.some((action) => action.toolCallId === toolCallId)) {
      this.#ask({ name, args, toolCallId, subagent, question });
    }
    return { type: "ask" };
  }

  /** The interrupt that the turn ends at, if any. */
  interrupt(): Approval | undefined {
    return this.asking ? { id: randomUUID(), value: toRequest(this.#asked) } : undefined;
  }

  /** Whether a decided call has been run or skipped since the last step. */
  get hasOutcomes(): boolean {
    return [...this.#outcomes.values()].some((outcome) => outcome !== "unknown");
  }

  /** What must commit with the next checkpoint. Only the `last` of a turn tells a person of an unknown outcome. */
  takeOutcomes(last: boolean): Write | undefined {
    const outcomes = [...this.#outcomes].filter(([, outcome]) => last || outcome !== "unknown");
    for (const [call] of outcomes) this.#outcomes.delete(call);
    if (outcomes.length === 0) return undefined;
    return async (tx) => {
      for (const [call, outcome] of outcomes) await setOutcome(tx, call, outcome);
    };
  }

  async #handOut(call: DecidedCall): Promise<Verdict> {
    this.decided = this.decided.filter((other) => other !== call);
    const verdict = toVerdict(call, this.#doubtsAbout(call.action).length > 0);
    const runs = verdict.type === "run" && !call.action.question;
    if (runs) await this.attempt.commit({ when: "now", alongside: (tx) => setOutcome(tx, call, "started") });
    this.#outcomes.set(call, runs ? "ran" : "skipped");
    return verdict;
  }

  async isGated(call: Omit<Call, "id">): Promise<boolean> {
    try {
      return (
        call.question || this.#isUnlisted(call.name) || (await needsApproval(this.#applied, call, this.attempt.run))
      );
    } catch (error) {
      const message = `requireApproval failed, so this ${call.name} call needs approval: ${messageOf(error)}`;
      await this.attempt.emit(noticeEvent(message));
      return true;
    }
  }

  /** A tool that came later, or whose name the harness has shortened, may be the one that a pattern is meant for. */
  #isUnlisted(name: string): boolean {
    const { requireApproval } = this.policy;
    return (
      Array.isArray(requireApproval) &&
      requireApproval.some(isMcpName) &&
      isMcpName(name) &&
      !this.#tools.includes(name)
    );
  }

  #doubtsAbout(action: Action): DecidedCall[] {
    return this.doubts.filter((doubt) => isSameCall(action, doubt.action, doubt.decision));
  }

  /** The call may have run already, and whoever allowed it did not know that. */
  #needsAskingAgain({ action, decision }: DecidedCall): boolean {
    return decision.type !== "reject" && this.#doubtsAbout(action).length > 0;
  }

  #askAgain(): void {
    for (const { action, decision } of this.decided.splice(0)) {
      const edit = decision.type === "edit" && { originalArgs: action.originalArgs ?? action.args };
      this.#ask({ ...action, ...edit, args: decidedArgs(action, decision) }, this.#doubtsAbout(action));
    }
  }

  #ask(action: Action, doubts = this.#doubtsAbout(action)): void {
    for (const doubt of doubts) this.#outcomes.set(doubt, "unknown");
    this.#asked.push(doubts.length > 0 ? { ...action, outcomeUnknown: true } : action);
  }
}
