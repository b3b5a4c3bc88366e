// A graph and a Claude agent that answer the same prompts:
//   tool          calls a tool, then says "The tool is done."
//   ask           the same, with a tool that needs approval
//   pair <path>   makes two calls at once: one fails, and one makes that file in its sandbox and waits until it is gone
//   gate <path>   waits until the file exists, then answers as for any other word
//   stall <path>  unless the file exists, starts "Never finished" and never ends it
//   <word>        "Heard you say <word>."
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ScriptedReply, ScriptedRequest } from "../../src/testing/index.js";
import { temporaryFolder } from "../support/folders.js";
import { bash } from "../support/server.js";
import { until } from "../support/until.js";

export const PROJECT = fileURLToPath(new URL("./project", import.meta.url));
export const graphs = Object.fromEntries(
  ["agent", "nested", "sum", "pair", "flood"].map((name) => [name, `${PROJECT}/graphs.ts:${name}`]),
);
export const coder = { type: "claude", model: { maxRetries: 0 }, requireApproval: ["Write"] };
export const APPROVE = { decisions: [{ type: "approve" }] };

export async function script({ prompts, toolResults, signal }: ScriptedRequest): Promise<ScriptedReply> {
  // A run that was taken over ends with a prompt of the server's own.
  const [, verb, path] = prompts
    .join("\n")
    .match(/^\w+(?: \/\S+)?$/gm)
    .at(-1)
    .match(/(\w+) ?(.*)/);
  if (verb === "tool" || verb === "ask") {
    if (toolResults.length > 0) return "The tool is done.";
    const write = { name: "Write", input: { file_path: "/workspace/asked", content: "yes" } };
    return verb === "tool" ? bash("echo 4") : { toolCalls: [write] };
  }
  if (verb === "pair") {
    if (toolResults.length > 0) return "Both are done.";
    const read = { name: "Read", input: { file_path: "/workspace/missing" } };
    return { toolCalls: [read, ...bash(`touch ${path}; while [ -e ${path} ]; do sleep 0.05; done`).toolCalls] };
  }
  if (verb === "stall" && !existsSync(path)) return { text: "Never finished".padEnd(2400, "."), chunkDelayMs: 200 };
  if (verb === "gate") await until(() => existsSync(path) || signal.aborted);
  return `Heard you say ${verb}.`;
}

export function gate() {
  const path = join(temporaryFolder(), "gate");
  return { path, open: () => writeFileSync(path, "") };
}
