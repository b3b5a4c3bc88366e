import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { revive } from "./markers.js";

function reviveTuple<T extends CheckpointTuple | undefined>(tuple: T): T {
  revive([tuple?.checkpoint.channel_values, tuple?.pendingWrites]);
  return tuple;
}

/** Another checkpointer, with the markers in what it reads turned back into values. Tidemark's own does that itself. */
export function reviving(saver: BaseCheckpointSaver): BaseCheckpointSaver {
  const reads: Pick<BaseCheckpointSaver, "getTuple" | "list" | "getDeltaChannelHistory"> = {
    getTuple: async (config) => reviveTuple(await saver.getTuple(config)),
    async *list(config, options): AsyncGenerator<CheckpointTuple> {
      for await (const tuple of saver.list(config, options)) yield reviveTuple(tuple);
    },
    async getDeltaChannelHistory(options) {
      const histories = await saver.getDeltaChannelHistory(options);
      revive(histories);
      return histories;
    },
  };
  return Object.assign(Object.create(saver), reads);
}
