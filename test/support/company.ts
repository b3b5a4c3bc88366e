import type { ScriptedReply, ScriptedRequest } from "../../src/testing/index.js";
import type { RunId, Server } from "./server.js";
import { until } from "./until.js";

export const PM = "product-manager-internal";
export const OS = "os-manager-internal";

export type Call = [name: string, input?: object];

/** A prompt that `obedient` answers with these tool calls, one list for each step. */
export function calls(...steps: Call[][]): string {
  return JSON.stringify(steps);
}

/** A model that makes whichever calls its prompt lists, whether or not it was offered those tools. */
export function obedient({ prompt, step }: ScriptedRequest): ScriptedReply {
  const steps: Call[][] = prompt.startsWith("[") ? JSON.parse(prompt) : [];
  const toolCalls = steps[step]?.map(([name, input = {}]) => ({ name, input }));
  return toolCalls ? { reasoning: "Let me see.", text: "Working.", toolCalls } : "Finished.";
}

/** Company's routes and managers, on whichever server `current` gives. */
export function companyOf(current: () => Server) {
  async function send(method: string, path: string, json?: object) {
    const response = await current().fetch(`/company${path}`, { method, json });
    return { status: response.status, body: response.status === 204 ? null : await response.json() };
  }

  async function ok(method: string, path: string, json?: object) {
    const { status, body } = await send(method, path, json);
    if (status >= 300) throw new Error(`${method} ${path} gave ${status}: ${body.message}`);
    return body;
  }

  /** What each tool of a run gave: its JSON or its text, or else the name of its error. */
  async function results(run: RunId) {
    const { status, values } = await current().ended(run);
    if (status !== "success") throw new Error(`The run failed: ${JSON.stringify(values)}`);
    const messages = values.messages.slice(values.messages.findLastIndex(({ type }) => type === "human"));
    return messages
      .filter((message) => message.type === "tool")
      .map(({ content, status }) => {
        if (status === "error") return String(content).split(":")[0];
        return /^[[{]/.test(String(content)) ? JSON.parse(String(content)) : content;
      });
  }

  return {
    send,
    ok,
    results,
    chat: async (manager: string, ...steps: Call[][]) =>
      results(await current().submit(await current().thread(), manager, calls(...steps))),
    settled: ({ task_id }: { task_id: string }) =>
      until(async () => {
        const task = await ok("GET", `/tasks/${task_id}`);
        return task.status !== "in_progress" && task;
      }),
  };
}
