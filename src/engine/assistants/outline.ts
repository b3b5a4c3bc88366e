import type { JsonObject } from "../../platform/json.js";
import type { Agent, Outline } from "../runs/agent.js";

const message = {
  type: "object",
  properties: { role: { type: "string" }, type: { type: "string" }, content: { type: ["string", "array"] } },
  required: ["content"],
};
const fields = { messages: { type: "array", items: message }, session_state: { type: "object" } };
const state: JsonObject = { type: "object", properties: fields };

/** An agent that is not a graph looks like a graph of one node, which takes messages and adds to them. */
const CONVERSATION: Outline = {
  schemas: async () => ({ input: { ...state, required: ["messages"] }, output: state, state, config: null }),
  drawing: async () => ({
    nodes: ["__start__", "agent", "__end__"].map((id) => ({ id, type: "runnable", data: { name: id } })),
    edges: [
      { source: "__start__", target: "agent", conditional: false },
      { source: "agent", target: "__end__", conditional: false },
    ],
  }),
  subgraphs: async () => ({}),
};

export function outlineOf(agent: Agent): Outline {
  return agent.outline ?? CONVERSATION;
}
