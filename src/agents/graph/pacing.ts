import type { Attempt } from "../../engine/runs/agent.js";
import type { GraphNative } from "../../storage/checkpoints/graph/formats.js";
import type { Graph } from "./load.js";
import type { Pacing } from "./thread-saver.js";

type Nodes = "*" | readonly PropertyKey[] | undefined;

function covers(nodes: Nodes, names: string[]): boolean {
  return nodes === "*" || names.some((name) => nodes?.includes(name));
}

export function pacingFor(attempt: Attempt, graph: Graph, { replays }: GraphNative): Pacing {
  const { durability, interrupt_before, interrupt_after } = attempt.run.request;
  const before: Nodes = interrupt_before ?? graph.interruptBefore;
  const after: Nodes = interrupt_after ?? graph.interruptAfter;
  let running = attempt.base?.state.tasks.map((task) => task.name) ?? [];
  let subgraphsStop: boolean | undefined;
  return {
    // A delta channel is rebuilt from every step, so none can be left out.
    atExit: durability === "exit" && !replays,
    mayStop: (state) => {
      if (!state) {
        subgraphsStop ??= [...graph.getSubgraphs(undefined, true)].some(
          ([, subgraph]) => subgraph.interruptBefore?.length || subgraph.interruptAfter?.length,
        );
        return subgraphsStop;
      }
      const ran = running;
      running = state.tasks.map((task) => task.name);
      return running.length === 0 || covers(before, running) || covers(after, ran);
    },
    pace: () => attempt.commit({ when: "step" }),
  };
}
