// Codex cannot park a call. So a reply that holds one is kept from it, and handed over once a person has decided.
import { isDeepStrictEqual } from "node:util";
import type { Call } from "../../client/wire/approvals.js";
import { isJsonObject } from "../../platform/json.js";
import type { Approvals } from "../coding/approvals/gate.js";
import { matchesName } from "../coding/approvals/policy.js";
import { type Item, isCall, resultFor, textArgument, toCall, withArguments } from "./items.js";
import type { Reply } from "./reply.js";
import { callsInScript, type ScriptCall } from "./script.js";
import { CODEX_CALLS, type CodexSettings } from "./settings.js";

/** These only wait or look up a tool. A question would end what they wait for, and commands take no input. */
const NEVER_ASKED = ["wait", "write_stdin", "clock__sleep", "tool_search"];
const NOT_RUN = "This call was not run. Make it again if it is still needed.";

/** What becomes of a reply that was held. */
interface Release {
  /** Goes straight into Codex's history: the calls that do not run, with their results. */
  settled: Item[];
  /** Answers Codex's first request, so that it runs the other calls. */
  replay: Reply | undefined;
  /** For the model. */
  notes: string[];
  /** The ids of the calls that were refused. */
  refused: string[];
}

export class CodexApprovals {
  constructor(
    private readonly approvals: Approvals,
    private readonly policy: CodexSettings["requireApproval"],
  ) {}

  /** Whether the reply must wait. If so, none of its calls runs until a person has answered. */
  async asks({ items }: Reply): Promise<boolean> {
    let asks = false;
    for (const call of items.filter(isCall).map(toCall)) {
      if (!(await this.#isGated(call))) continue;
      await this.approvals.check(call, true);
      asks = true;
    }
    return asks;
  }

  /** Commits that the allowed calls have started, so Codex must be ready to run them. */
  async release({ items, ending }: Reply): Promise<Release> {
    const answered = new Set(this.approvals.answers.map(({ call }) => call.id));
    const allowed = new Map<Item, Item>();
    const results: Item[] = [];
    const notes: string[] = [];
    const refused: string[] = [];
    for (const item of items.filter(isCall)) {
      const call = toCall(item);
      const verdict = answered.delete(call.id) ? await this.approvals.check(call, true) : undefined;
      if (verdict?.type === "run") {
        allowed.set(item, isDeepStrictEqual(verdict.args, call.args) ? item : withArguments(item, verdict.args));
        if (verdict.note) notes.push(`About the ${call.name} call ${call.id}, which follows: ${verdict.note}`);
      } else if (!verdict && !(await this.#isGated(call))) {
        allowed.set(item, item);
      } else {
        results.push(resultFor(item, verdict?.type === "skip" ? verdict.message : NOT_RUN));
        if (verdict?.type !== "skip" || verdict.failed) refused.push(call.id);
      }
    }
    // Reasoning has to be followed by an item of its own reply, so it stays with the first part of that.
    const settled = results.length > 0 ? [...items.filter((item) => !allowed.has(item)), ...results] : [];
    const replayed = results.length > 0 ? [...allowed.values()] : items.map((item) => allowed.get(item) ?? item);
    return { settled, replay: allowed.size > 0 ? { items: replayed, ending } : undefined, notes, refused };
  }

  async #isGated(call: Call): Promise<boolean> {
    if (!this.approvals.required || NEVER_ASKED.includes(call.name)) return false;
    // Codex also answers to names that it does not offer, such as older ones for its shell.
    if (!CODEX_CALLS.includes(call.name) && !call.name.startsWith("mcp__")) return true;
    if (call.name !== "exec") return this.#guardsScripts() || this.approvals.isGated(call);

    const inner = typeof call.args.code === "string" ? callsInScript(call.args.code) : undefined;
    if (!inner) return true;
    if (inner.length > 0 && inner.every(({ name }) => NEVER_ASKED.includes(name))) return false;
    for (const each of inner) if (await this.#isGatedInScript(each, call.id)) return true;
    return this.approvals.isGated(call);
  }

  /** Guarding scripts guards all that they can call, which a model may also call with no script. */
  #guardsScripts(): boolean {
    return Array.isArray(this.policy) && this.policy.some((pattern) => matchesName(pattern, "exec"));
  }

  async #isGatedInScript({ name, args }: ScriptCall, id: string): Promise<boolean> {
    if (args === undefined && typeof this.policy === "function" && !NEVER_ASKED.includes(name)) return true;
    return this.#isGated({ id, name, args: isJsonObject(args) ? args : { [textArgument(name)]: args } });
  }
}

/** What a checkpoint keeps of a reply that waits. Its usage tells Codex how full the context is. */
export function toHeld({ items, ending }: Reply): Reply {
  const { id, usage } = isJsonObject(ending.response) ? ending.response : { id: "", usage: undefined };
  return { items, ending: { type: ending.type, response: { id, usage } } };
}
