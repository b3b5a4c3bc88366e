// What the thread's own checkpoint holds for each of a graph's: its values and tasks as clients see them.
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  copyCheckpoint,
  type DeltaChannelHistory,
} from "@langchain/langgraph-checkpoint";
import type { PendingTask } from "../../storage/checkpoints/rows.js";
import { copyGraph, type Graph } from "./load.js";
import { toPlain } from "./plain.js";

/** Writes that say what happened to a task, and are not its result. */
const CONTROL_CHANNELS = new Set([
  "__error__",
  "__error_source_node__",
  "__interrupt__",
  "__resume__",
  "__scheduled__",
]);

export function isResult([, channel]: CheckpointPendingWrite): boolean {
  return !CONTROL_CHANNELS.has(channel);
}

function readOnly(): never {
  throw new Error("Interpreting a checkpoint only reads it.");
}

/** Has LangGraph work out a checkpoint's values and tasks, without storing it or reading it back. */
export class CheckpointInterpreter extends BaseCheckpointSaver {
  readonly #graph: Graph;
  #tuple: CheckpointTuple | undefined;

  /** `ancestors` returns a saver that has everything before the checkpoint. */
  constructor(
    graph: Graph,
    private readonly ancestors: () => Promise<BaseCheckpointSaver>,
  ) {
    super();
    this.#graph = copyGraph(graph, { checkpointer: this });
  }

  /** One at a time. */
  async interpret(tuple: CheckpointTuple): Promise<{ values: unknown; tasks: PendingTask[] }> {
    this.#tuple = { ...tuple, checkpoint: copyCheckpoint(tuple.checkpoint) };
    const { values, tasks } = await this.#graph.getState({
      configurable: { thread_id: tuple.config.configurable?.thread_id },
    });
    const results = tuple.pendingWrites?.filter(isResult);
    const finished = new Set(results?.map(([task]) => task));
    const pending = tasks.filter(({ id }) => !finished.has(id));
    return {
      values: toPlain(values ?? {}),
      tasks: toPlain(pending.map(({ id, name, interrupts }) => ({ id, name, interrupts }))) as PendingTask[],
    };
  }

  async getTuple(): Promise<CheckpointTuple | undefined> {
    return this.#tuple;
  }

  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const { channels } = options;
    const config = this.#tuple?.parentConfig;
    const saver = config && (await this.ancestors());
    const parent = config && (await saver?.getTuple(config));
    const stored = parent?.checkpoint.channel_values ?? {};
    const unseeded = channels.filter((name) => !Object.hasOwn(stored, name));
    const earlier = config && (await saver?.getDeltaChannelHistory({ config, channels: unseeded }));
    return Object.fromEntries(
      channels.map((name) => {
        const history = unseeded.includes(name) ? earlier?.[name] : { seed: stored[name], writes: [] };
        const latest = parent?.pendingWrites?.filter(([, channel]) => channel === name) ?? [];
        return [name, { ...history, writes: [...(history?.writes ?? []), ...latest] }];
      }),
    );
  }

  list = readOnly;
  put = readOnly;
  putWrites = readOnly;
  deleteThread = readOnly;
}
