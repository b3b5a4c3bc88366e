import { Graph, layout } from "@dagrejs/dagre";
import { type ReactNode, useMemo } from "react";
import type { Drawing } from "../../src/client/wire/assistants";
import type { Checkpoint } from "../../src/client/wire/state";
import { useApi } from "../api/queries";
import { Code } from "../code/highlight";
import type { ThreadSummary } from "../threads/thread";
import { json } from "../ui/format";
import { Loaded } from "../ui/states";

const NODE_HEIGHT = 32;

interface Point {
  x: number;
  y: number;
}

function nameOf(id: string): string {
  return id.replace(/^__(start|end)__$/, "$1");
}

/** A line through the first and last points that bends at those between. */
function curve(points: Point[]): string {
  return points
    .map(({ x, y }, index) => {
      const next = points[index + 1];
      if (index === 0) return `M${x} ${y}`;
      return next ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}` : `L${x} ${y}`;
    })
    .join("");
}

function arrange({ nodes, edges }: Drawing): Graph {
  const graph = new Graph().setGraph({ ranksep: 36, nodesep: 28, marginx: 12, marginy: 12 });
  for (const { id } of nodes) graph.setNode(id, { width: nameOf(id).length * 7.5 + 32, height: NODE_HEIGHT });
  for (const { source, target } of edges) graph.setEdge(source, target, {});
  layout(graph);
  return graph;
}

function Diagram({ drawing, next }: { drawing: Drawing; next: string[] }): ReactNode {
  const graph = useMemo(() => arrange(drawing), [drawing]);
  const { width, height } = graph.graph();
  const label = `The graph: ${drawing.edges.map(({ source, target }) => `${nameOf(source)} to ${nameOf(target)}`).join(", ")}`;
  const marked = next.length > 0 ? next : ["__end__"];
  return (
    <svg className="diagram" role="img" aria-label={label} width={width} viewBox={`0 0 ${width} ${height}`}>
      <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
        <path d="M0 0L8 4L0 8z" />
      </marker>
      {drawing.edges.map(({ source, target, conditional }) => (
        <path
          key={`${source} ${target}`}
          className={conditional ? "edge conditional" : "edge"}
          d={curve(graph.edge(source, target).points)}
          markerEnd="url(#arrow)"
        />
      ))}
      {drawing.nodes.map(({ id }) => {
        const { x, y, width } = graph.node(id);
        return (
          <g key={id} className={marked.includes(id) ? "next" : undefined} transform={`translate(${x} ${y})`}>
            <rect
              x={-width / 2}
              y={-NODE_HEIGHT / 2}
              width={width}
              height={NODE_HEIGHT}
              rx={nameOf(id) === id ? 6 : 16}
            />
            <text>{nameOf(id)}</text>
          </g>
        );
      })}
    </svg>
  );
}

/** A checkpoint with no files: the graph with what runs next, and the state. */
export function GraphStep({ thread, checkpoint }: { thread: ThreadSummary; checkpoint: Checkpoint }): ReactNode {
  const { assistant_id = thread.metadata.graph_id } = thread.metadata;
  const drawing = useApi(["drawing", assistant_id], (api) => api.assistants.drawing(assistant_id ?? ""), {
    fixed: true,
  });
  const state = useApi(["state at", thread.thread_id, checkpoint.checkpoint_id], (api) =>
    api.threads.state(thread.thread_id, checkpoint.checkpoint_id),
  );
  return (
    <Loaded query={state}>
      {({ values, next }) => (
        <div className="graph-step">
          <div className="box">
            <h3 className="box-head">{next.length > 0 ? `Next: ${next.map(nameOf).join(", ")}` : "Finished"}</h3>
            <Loaded query={drawing}>{(shape) => <Diagram drawing={shape} next={next} />}</Loaded>
          </div>
          <div className="box">
            <h3 className="box-head">State</h3>
            <Code text={json(values)} name="json" />
          </div>
        </div>
      )}
    </Loaded>
  );
}
