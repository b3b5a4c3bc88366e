import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseStore, CheckpointTuple, StateSnapshot } from "@langchain/langgraph";
import type { AgentStates, OpenThread } from "../../engine/runs/agent.js";
import type { NamedState } from "../../engine/runs/change.js";
import type { HistoryQuery, StatePlace, StateView, Superstep } from "../../engine/threads/state-view.js";
import { isTransient, type Queryable } from "../../platform/db/database.js";
import { messageOf, TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { matchesFilter } from "../../storage/checkpoints/metadata-filter.js";
import { asItStood } from "./bookmarks.js";
import type { Checkpointer } from "./checkpointer.js";
import { Reopening, toNamedState } from "./copies.js";
import { toCommand } from "./input.js";
import { copyGraph, type Graph, type GraphSource } from "./load.js";
import { carriedOver, carriedOverTo, nativeFor } from "./run-config.js";
import { viewOfSnapshot } from "./snapshot-view.js";
import { ThreadSaver } from "./thread-saver.js";

export interface GraphParts {
  name: string;
  db: Queryable;
  source: GraphSource;
  checkpointer: Checkpointer;
  /** An owner's long-term memory. */
  store?(owner: string): BaseStore;
}

/** Shows the first checkpoint that is asked for without its pending values. Errors and interrupts stay. */
class SettledSaver extends ThreadSaver {
  #asked = false;

  override async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const first = !this.#asked;
    this.#asked = true;
    const tuple = await super.getTuple(config);
    if (!first || !tuple) return tuple;
    return { ...tuple, pendingWrites: tuple.pendingWrites?.filter(([, channel]) => channel.startsWith("__")) };
  }
}

interface Access {
  /** The owner for whom the state is changed. */
  writer?: string;
  /** A copy of the head, to work from in its place. */
  start?: NamedState;
  /** The thread's state is wanted, and not a checkpoint with all that was done from it. */
  current?: boolean;
  Saver?: typeof ThreadSaver;
}

/** Reads and changes a thread's state through its graph. */
export class GraphStates implements AgentStates {
  constructor(private readonly parts: GraphParts) {}

  async read(thread: OpenThread, where: StatePlace, subgraphs: boolean): Promise<StateView | undefined> {
    const { checkpoint_id, checkpoint_ns = "" } = where;
    const { graph } = await this.#open(thread, "threads.read", { current: !checkpoint_id });
    const configurable = { thread_id: thread.threadId, checkpoint_ns, checkpoint_id };
    const view = viewOfSnapshot(await this.#snapshot(graph, thread, { configurable }, subgraphs));
    if (view.created_at === null) return undefined;
    if (!thread.head || checkpoint_id || checkpoint_ns) return view;
    const { checkpoint, state } = thread.head;
    const pending = new Set(state.tasks.map((task) => task.id));
    // LangGraph still shows the question of a task that has finished, and leaves out of `next` one that asked again.
    const tasks = view.tasks.map((task) => (pending.has(task.id) ? task : { ...task, interrupts: [] }));
    const askedAgain = checkpoint.kind === "paused" && view.next.length === 0;
    return { ...view, tasks, next: askedAgain ? state.tasks.map((task) => task.name) : view.next };
  }

  async *history(
    thread: OpenThread,
    { checkpoint_ns, limit, before, metadata }: HistoryQuery,
  ): AsyncGenerator<StateView> {
    const { graph, saver } = await this.#open(thread, "threads.read");
    const thread_id = thread.threadId;
    if (checkpoint_ns) {
      const options = {
        limit,
        filter: metadata,
        before: before ? { configurable: { checkpoint_id: before } } : undefined,
      };
      for await (const snapshot of graph.getStateHistory({ configurable: { thread_id, checkpoint_ns } }, options)) {
        yield viewOfSnapshot(snapshot);
      }
      return;
    }
    for await (const { checkpointId: checkpoint_id } of thread.checkpoints(before)) {
      const config = { configurable: { thread_id, checkpoint_ns: "", checkpoint_id } };
      if (metadata && !matchesFilter({ ...(await saver.getTuple(config))?.metadata, thread_id }, metadata)) continue;
      yield viewOfSnapshot(await this.#snapshot(graph, thread, config));
    }
  }

  async update(owner: string, thread: OpenThread, where: StatePlace, supersteps: Superstep[]): Promise<JsonObject> {
    const { threadId: thread_id, head } = thread;
    await this.parts.checkpointer.adopt(thread_id, head !== undefined);
    const { checkpoint_ns = "" } = where;
    const atHead = checkpoint_ns || !where.checkpoint_id || where.checkpoint_id === head?.checkpoint.checkpointId;
    const start = atHead ? await this.#reopen(thread, checkpoint_ns) : undefined;
    const { graph, configurable } = await this.#open(thread, "threads.update", { writer: owner, start });
    const rewound = !checkpoint_ns && head?.passed && !start;
    const named = start && !checkpoint_ns ? undefined : where.checkpoint_id;
    const checkpoint_id = named ?? (rewound ? head.checkpoint.checkpointId : undefined);
    try {
      const steps = supersteps.map(({ updates }) => ({
        updates: updates.map(({ values, command, as_node }) => ({
          values: command ? toCommand(command) : (values ?? null),
          asNode: as_node,
        })),
      }));
      const config = { configurable: { ...configurable, checkpoint_ns, checkpoint_id } };
      return (await graph.bulkUpdateState(config, steps)).configurable ?? {};
    } catch (error) {
      if (error instanceof TidemarkError || isTransient(error)) throw error;
      // The graph, or one of its reducers, refused the values.
      throw new TidemarkError("InvalidUpdate", "invalid", `The state was not updated: ${messageOf(error)}`);
    }
  }

  /** An edit of a checkpoint that the thread has gone past is made to a copy, as a run's work is. */
  async #reopen({ head, committer }: OpenThread, namespace: string): Promise<NamedState | undefined> {
    if (!head?.passed) return undefined;
    const reopening = new Reopening(this.parts.checkpointer.saverFor(committer, false), head);
    if (!namespace && !(await reopening.isNeeded())) return undefined;
    const copy = await reopening.make();
    await committer.commit({ when: "now", states: [copy] });
    return copy;
  }

  /** A run that failed in a reducer leaves behind the write that was refused, and reading applies it again. */
  async #snapshot(graph: Graph, thread: OpenThread, config: RunnableConfig, subgraphs = false): Promise<StateSnapshot> {
    try {
      return await graph.getState(config, { subgraphs });
    } catch (error) {
      if (error instanceof TidemarkError || isTransient(error)) throw error;
      const settled = await this.#open(thread, "threads.read", {
        Saver: SettledSaver,
        current: !config.configurable?.checkpoint_id,
      });
      return settled.graph.getState(config, { subgraphs });
    }
  }

  async #open(
    { threadId, head, committer }: OpenThread,
    accessContext: "threads.read" | "threads.update",
    { writer, start, current, Saver = ThreadSaver }: Access = {},
  ): Promise<{ graph: Graph; saver: ThreadSaver; configurable: JsonObject }> {
    const { name, source, checkpointer } = this.parts;
    const reading = accessContext === "threads.read";
    const layers = writer === undefined ? carriedOver(head) : await carriedOverTo(this.parts.db, writer, head);
    const store = writer === undefined ? undefined : this.parts.store?.(writer);
    const configurable = { ...layers.defaults, ...layers.configurable, graph_id: name, thread_id: threadId };
    const graph = await source({ configurable }, { accessContext, executionRuntime: null });
    const backend = checkpointer.saverFor(committer, reading);
    const saver = new Saver({
      backend: current && head?.passed ? asItStood(backend, head) : backend,
      committer,
      graph,
      threadId,
      latestId: start?.checkpointId ?? (reading ? head?.checkpoint.checkpointId : head?.newestId),
      start: start ?? (head && toNamedState(head)),
      native: nativeFor(name, graph, layers),
      stamp: { graph_id: name },
    });
    return { graph: copyGraph(graph, { checkpointer: saver, store: store ?? graph.store }), saver, configurable };
  }
}
