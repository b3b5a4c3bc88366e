import { fileURLToPath } from "node:url";
import type { ScriptedReply, ScriptedRequest } from "../../../src/testing/index.js";
import { execCommand } from "../../support/harnesses.js";
import { bash } from "../../support/server.js";

/** What a thread runs. With `asks`, each step waits for an approval or an answer. */
export interface Kind {
  name: string;
  assistant: string;
  graph: boolean;
  asks: boolean;
}

/** Threads take these in turn. */
export const KINDS: Kind[] = [
  { name: "Claude with approvals", assistant: "guarded-claude", graph: false, asks: true },
  { name: "Codex", assistant: "codex", graph: false, asks: false },
  { name: "graph", assistant: "walk", graph: true, asks: false },
  { name: "Codex with approvals", assistant: "guarded-codex", graph: false, asks: true },
  { name: "Claude", assistant: "claude", graph: false, asks: false },
  { name: "graph with questions", assistant: "walk", graph: true, asks: true },
];

export function agentsFor(witnessAddress: string) {
  const sandbox = { retainCheckpoints: 1 };
  const guarded = { requireApproval: true, sandbox: { ...sandbox, network: { allow: [witnessAddress] } } };
  return {
    agents: {
      claude: { type: "claude", sandbox },
      "guarded-claude": { type: "claude", ...guarded },
      // The default model calls its tools from a script, and this one calls them as functions.
      codex: { type: "codex", sandbox },
      "guarded-codex": { type: "codex", model: "gpt-5.5", ...guarded },
    },
    graphs: { walk: `${fileURLToPath(new URL("./graph.ts", import.meta.url))}:walk` },
  };
}

export function promptFor(turn: number, steps: number, witness?: string): string {
  return `Take turn ${turn} in ${steps} steps${witness ? ` and tell ${witness}` : ""}`;
}

/**
 * The model chooses each step from the tool results in its request, and a step appends its name to a file. So the file
 * shows a step twice, or not at all, whenever the restored conversation and the restored files disagree.
 */
export function script({ path, prompt, toolResults }: ScriptedRequest): ScriptedReply {
  const [, turn, steps, witness] = /Take turn (\d+) in (\d+) steps(?: and tell (\S+))?/.exec(prompt) ?? [];
  const step = toolResults.length;
  if (step >= Number(steps)) return `Turn ${turn} is done.`;
  const name = `${turn}.${step}`;
  const command = [
    ...(witness ? [`curl -sS ${witness}/${name}`] : []),
    `echo ${name} >> log`,
    `head -c 30000 /dev/urandom > random-${step}`,
    // An approved call lasts long enough for faults to cut it off.
    `sleep ${witness ? 1 : step / 10}`,
    `echo did ${name}`,
  ].join("; ");
  return (path.endsWith("/responses") ? execCommand : bash)(command, `Step ${step}.`);
}
