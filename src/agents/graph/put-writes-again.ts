// Only types are imported, since a server with no graphs loads this too, and need not have LangGraph installed.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, CheckpointPendingWrite, PendingWrite } from "@langchain/langgraph-checkpoint";

/** Stores writes that were read from a checkpointer. */
export async function putWritesAgain(
  saver: BaseCheckpointSaver,
  config: RunnableConfig,
  all: CheckpointPendingWrite[],
  prepare: (writes: PendingWrite[]) => PendingWrite[] | Promise<PendingWrite[]> = (writes) => writes,
): Promise<void> {
  for (const [index, task] of [...new Set(all.map(([task]) => task))].entries()) {
    const own = all.filter(([id]) => id === task);
    const writes = await prepare(own.map(([, channel, value]): PendingWrite => [channel, value]));
    // A saver does not give the tasks' paths back. These keep the order that they stood for.
    await saver.putWrites(config, writes, task, `~${String(index).padStart(8, "0")}`);
  }
}
