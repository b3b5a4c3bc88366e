import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, interrupt, StateGraph } from "@langchain/langgraph";

const State = Annotation.Root({
  turn: Annotation<number>,
  steps: Annotation<number>,
  /** Whether each step waits for an answer first. */
  asks: Annotation<boolean>,
  /** The URL that hears of each step that begins. */
  witness: Annotation<string>,
  log: Annotation<string[]>({ reducer: (old, added) => old.concat(added), default: () => [] }),
});

function taken({ turn, log }: typeof State.State): number {
  return log.filter((name) => name.startsWith(`${turn}.`)).length;
}

/** Each step adds its name to `log`. One that asks adds the answer, which is that name unless it was another's answer. */
export const walk = new StateGraph(State)
  .addNode("step", async (state, { configurable, metadata, signal }) => {
    const name = `${state.turn}.${taken(state)}`;
    const entry: string = state.asks ? interrupt(name) : name;
    await fetch(`${state.witness}/${name}?run=${configurable?.run_id}&attempt=${metadata?.run_attempt}`, { signal });
    await sleep(300, null, { signal });
    return { log: [entry] };
  })
  .addEdge("__start__", "step")
  .addConditionalEdges("step", (state) => (taken(state) < state.steps ? "step" : "__end__"))
  .compile();
