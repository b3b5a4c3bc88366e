// A graph works against LangGraph's in-memory saver, and its latest state travels in the thread's checkpoints.
import type { CheckpointTuple, MemorySaver } from "@langchain/langgraph";

/** The latest checkpoint of the graph, and of each subgraph that still matters, in LangGraph's own JSON. */
export interface SavedGraph {
  version: 1;
  /** By namespace. The graph's own is "". */
  tuples: Record<string, unknown>;
}

type Saved = Pick<CheckpointTuple, "checkpoint" | "metadata" | "pendingWrites"> & { parentId?: string };

export async function exportGraph(saver: MemorySaver, thread_id: string, taskIds: string[]): Promise<SavedGraph> {
  const tuples: [string, unknown][] = [];
  for (const checkpoint_ns of Object.keys(saver.storage[thread_id] ?? {})) {
    // A namespace with a task id in it lasts only as long as that task.
    if (checkpoint_ns.includes(":") && !taskIds.some((id) => checkpoint_ns.includes(id))) continue;
    const tuple = await saver.getTuple({ configurable: { thread_id, checkpoint_ns } });
    if (!tuple) continue;
    const { checkpoint, metadata, pendingWrites, parentConfig } = tuple;
    const saved: Saved = { checkpoint, metadata, pendingWrites, parentId: parentConfig?.configurable?.checkpoint_id };
    const [, json] = await saver.serde.dumpsTyped(saved);
    tuples.push([checkpoint_ns, JSON.parse(Buffer.from(json).toString())]);
  }
  return { version: 1, tuples: Object.fromEntries(tuples) };
}

export async function importGraph(saver: MemorySaver, thread_id: string, { tuples }: SavedGraph): Promise<void> {
  for (const [checkpoint_ns, json] of Object.entries(tuples)) {
    const saved: Required<Saved> = await saver.serde.loadsTyped("json", JSON.stringify(json));
    const parent = { configurable: { thread_id, checkpoint_ns, checkpoint_id: saved.parentId } };
    const config = await saver.put(parent, saved.checkpoint, saved.metadata);
    for (const taskId of new Set(saved.pendingWrites.map(([id]) => id))) {
      const writes = saved.pendingWrites.filter(([id]) => id === taskId);
      await saver.putWrites(
        config,
        writes.map(([, channel, value]) => [channel, value]),
        taskId,
      );
    }
  }
}
