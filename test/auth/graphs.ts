import { Annotation, interrupt, StateGraph } from "@langchain/langgraph";

const State = Annotation.Root({ seen: Annotation<unknown>, note: Annotation<string> });

function graph(node: (state, config) => unknown) {
  return new StateGraph(State).addNode("node", node).addEdge("__start__", "node").compile();
}

export const whoami = graph(async (_, { configurable, store }) => ({
  seen: {
    ...Object.fromEntries(Object.entries(configurable).filter(([key]) => /^(langgraph_auth|x-|sec-|tier)/.test(key))),
    memory: (await store.get(["notes"], "mine"))?.value,
  },
}));

export const ask = graph(() => ({ seen: interrupt("Go on?") }));

export const broken = graph(() => Promise.reject(new RangeError("Private words")));
