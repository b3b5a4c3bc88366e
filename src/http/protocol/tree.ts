import type { ThreadLog } from "../../engine/events/thread-log.js";
import type { Run } from "../../engine/runs/rows.js";

interface AgentTree {
  namespace: string[];
  status: string;
  graph_name: string;
  children?: AgentTree[];
}

/** A run's subgraphs and subagents, from its lifecycle events. */
export async function agentTree(log: ThreadLog, run: Run): Promise<AgentTree> {
  const root: AgentTree = { namespace: [], status: run.attempt > 0 ? "running" : "started", graph_name: run.graph_id };
  const nodes = new Map([[JSON.stringify([]), root]]);
  const nodeAt = (namespace: string[]): AgentTree => {
    const known = nodes.get(JSON.stringify(namespace));
    if (known) return known;
    const node = { namespace, status: "started", graph_name: namespace.at(-1)?.split(":")[0] ?? "" };
    const parent = nodeAt(namespace.slice(0, -1));
    parent.children = [...(parent.children ?? []), node];
    nodes.set(JSON.stringify(namespace), node);
    return node;
  };
  for await (const { namespace = [], only, data } of log.read(run, "lifecycle")) {
    if (only === "run") continue;
    const { event, graph_name } = data as { event: string; graph_name?: string };
    const node = nodeAt(namespace);
    Object.assign(node, { status: event, graph_name: graph_name ?? node.graph_name });
  }
  return root;
}
