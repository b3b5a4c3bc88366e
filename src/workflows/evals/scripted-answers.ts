import type { Interrupt } from "../../client/wire/values.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { CaseSettings } from "./schema.js";
import type { Call } from "./turn-calls.js";

type Asked = Pick<Call, "name" | "args"> & { toolCallId?: string; question?: boolean };

/** Gives out a case's answers to approvals and other interrupts, in order. */
export class ScriptedAnswers {
  /** The calls that an answer has kept from running. */
  readonly refused: Call[] = [];
  readonly #always: string | undefined;
  readonly #decisions: CaseSettings["approvals"]["inTurn"];
  readonly #others: unknown[];

  constructor(approvals: CaseSettings["approvals"] | undefined, resume: readonly unknown[] = []) {
    this.#always = approvals?.always;
    this.#decisions = [...(approvals?.inTurn ?? [])];
    this.#others = [...resume];
  }

  get unused(): number {
    return this.#decisions.length + this.#others.length;
  }

  /** A `command.resume` that answers them all, or `undefined` if there are none or the script has run out. */
  for(interrupts: readonly Interrupt[]): JsonObject | undefined {
    const calls = interrupts.map(({ value }) => {
      const asked = isJsonObject(value) ? (value.actionRequests ?? value.action_requests) : undefined;
      return Array.isArray(asked) ? (asked as Asked[]) : undefined;
    });
    const enough =
      calls.filter((asked) => !asked).length <= this.#others.length &&
      (this.#always !== undefined || calls.flatMap((asked) => asked ?? []).length <= this.#decisions.length);
    if (interrupts.length === 0 || !enough) return undefined;
    const answers = calls.map((asked) =>
      asked ? { decisions: asked.map((call) => this.#decide(call)) } : this.#others.shift(),
    );
    return Object.fromEntries(interrupts.map(({ id }, index) => [id, answers[index]]));
  }

  #decide({ name: called, args, toolCallId: id, question }: Asked): JsonObject {
    const { tool = called, ...decision }: JsonObject = this.#decisions.shift() ?? { type: this.#always };
    // A question has been put to the user, whatever they answer.
    if (!question && ["reject", "respond"].includes(String(decision.type)))
      this.refused.push({ id, name: called, args });
    if (tool === called) return decision;
    throw new Error(`The next scripted approval is for ${tool}, but the agent asked to call ${called}.`);
  }
}
