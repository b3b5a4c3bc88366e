import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  INTERRUPT,
  type PendingWrite,
} from "@langchain/langgraph-checkpoint";
import type { Committer, NamedState } from "../../engine/runs/change.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { deferred } from "../../platform/lifecycle/latch.js";
import type { GraphNative } from "../../storage/checkpoints/graph/formats.js";
import type { PendingTask } from "../../storage/checkpoints/rows.js";
import { Bookmarker, belongsTo, bookmarksOf, namespaceOf } from "./bookmarks.js";
import { CheckpointInterpreter } from "./checkpoint-interpreter.js";
import { CopyNames } from "./copies.js";
import { keepTokensInOrder } from "./events/token-order.js";
import {
  asksOrAnswers,
  type Held,
  HeldWrites,
  type Lineage,
  withoutBareAnswer,
  withoutFailedAnswer,
} from "./held-writes.js";
import type { Graph } from "./load.js";
import { storableCheckpoint, storableWrites } from "./values/storable.js";

/** When a run's checkpoints are stored. Without one, each is committed as it comes. */
export interface Pacing {
  /** Nothing is stored until the graph has stopped, and then only its last step. */
  atExit: boolean;
  /** Whether the graph may stop at a checkpoint. `state` is given for the top level's. */
  mayStop(state: NamedState | undefined): boolean;
  /** Resolves when the next step may begin. */
  pace(): Promise<void>;
}

export interface ThreadSaverOptions {
  backend: BaseCheckpointSaver;
  committer: Committer;
  graph: Graph;
  threadId: string;
  /** The top-level checkpoint that counts as the latest. */
  latestId: string | undefined;
  /** The checkpoint that is worked from, as the thread has it. */
  start?: NamedState;
  native: GraphNative;
  /** Goes into each new checkpoint's metadata. */
  stamp: JsonObject;
  pacing?: Pacing;
}

/** The newest top-level checkpoint. One that a later step may replace unstored has no `state`. */
interface Tip {
  tuple: CheckpointTuple;
  state: NamedState | undefined;
  stored: boolean;
}

/**
 * The checkpointer that a graph is given on a server. It stores through another, and makes each top-level checkpoint
 * one of the thread's too. The thread then says which is the latest, whatever a stale worker or a rolled-back run has
 * left in the other.
 */
export class ThreadSaver extends BaseCheckpointSaver {
  readonly #backend: BaseCheckpointSaver;
  readonly #interpreter: CheckpointInterpreter;
  readonly #held = new HeldWrites();
  readonly #names = new CopyNames();
  readonly #bookmarker: Bookmarker;
  /** The namespaces that it has written to, and the top-level checkpoints that it has added writes to. */
  readonly #touched = new Set<string>();
  readonly #writtenTo = new Set<string>();
  /** The namespaces that it has been given a checkpoint for. */
  readonly #stepped = new Set<string>();
  readonly #calls = new Set<Promise<unknown>>();
  readonly #begun = deferred<void>();
  /** Resolves when it is given its first checkpoint, which holds the run's input. */
  readonly begun: Promise<void> = this.#begun.promise;
  #closed = false;
  #tip: Tip | undefined;
  #outcomeId: string | undefined;

  constructor(private readonly options: ThreadSaverOptions) {
    super(options.backend.serde);
    this.#backend = options.backend;
    this.#bookmarker = new Bookmarker(options.start ? bookmarksOf(options.start) : []);
    this.#interpreter = new CheckpointInterpreter(options.graph, () => this.#caughtUp((held) => !held.asking));
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    // LangGraph makes its handlers as a run starts, and this call is the first to be shown them.
    keepTokensInOrder(config.callbacks);
    const backend = await this.#reader(config);
    if (namespaceOf(config)) {
      const tuple = await backend.getTuple(config);
      return tuple && (getCheckpointId(config) || !this.#isOfOtherBranch(tuple)) ? this.#opened(tuple) : undefined;
    }
    const checkpointId = getCheckpointId(config) || (this.#tip?.tuple.checkpoint.id ?? this.options.latestId);
    return checkpointId ? this.#topLevel(checkpointId) : undefined;
  }

  async *list(config: RunnableConfig, options?: CheckpointListOptions): AsyncGenerator<CheckpointTuple> {
    for await (const tuple of (await this.#reader(config)).list(config, options)) yield this.#names.shown(tuple);
  }

  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    return (await this.#reader(options.config)).getDeltaChannelHistory(options);
  }

  override getNextVersion(current: number | undefined): number {
    return this.#backend.getNextVersion(current);
  }

  put(
    given: RunnableConfig,
    checkpoint: Checkpoint,
    own: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    return this.#whileOpen(() => this.#put(given, checkpoint, own, newVersions));
  }

  putWrites(given: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    return this.#whileOpen(() => this.#putWrites(given, withoutFailedAnswer(writes), taskId, taskPath));
  }

  async deleteThread(): Promise<void> {
    throw new Error("A graph cannot delete its thread. Use the API.");
  }

  /** Once the graph has stopped: its state, to be committed together with all that was held back. */
  async outcome(baseId: string | undefined): Promise<NamedState> {
    const state = await this.#lastState(baseId);
    this.#outcomeId = state.checkpointId;
    await this.options.committer.commit({ when: "held" });
    await this.#held.release(() => true);
    if (state.tasks.length === 0) return state;
    return { ...state, native: { ...this.options.native, bookmarks: this.#bookmarker.bookmarks(state.tasks) } };
  }

  /** For a graph that has failed or is being stopped: takes nothing more. Says whether it was given anything. */
  async close(): Promise<boolean> {
    this.#closed = true;
    await Promise.allSettled(this.#calls);
    return this.#touched.size > 0;
  }

  /**
   * Once it is closed, sees to the questions that the run began at. One whose subgraph has gone on is over. The others
   * are open again. No answer is kept, since it would win over the next one, or reach a later question.
   */
  async settleQuestions(baseId: string, tasks: PendingTask[]): Promise<void> {
    this.#held.dropAnswers();
    for (const { id } of tasks.filter((task) => task.interrupts.length > 0 && this.#hasStepped(task))) {
      if (!this.#held.asks(id)) await this.#putWrites(this.#at("", baseId), [[INTERRUPT, []]], id);
    }
  }

  /** Commits what was held back, apart from questions and answers, when there will be no outcome. */
  release(): Promise<void> {
    return this.#held.release((held) => !held.asking);
  }

  #whileOpen<T>(call: () => Promise<T>): Promise<T> {
    if (this.#closed) return Promise.reject(new Error("The run has ended, and stores nothing more."));
    const pending = call().finally(() => this.#calls.delete(pending));
    this.#calls.add(pending);
    return pending;
  }

  async #put(
    given: RunnableConfig,
    checkpoint: Checkpoint,
    own: CheckpointMetadata,
    changed: ChannelVersions,
  ): Promise<RunnableConfig> {
    const { committer, stamp, pacing } = this.options;
    const namespace = namespaceOf(given);
    const metadata = { ...stamp, ...own, ...(namespace && { parents: this.#parentsOf(namespace, own) }) };
    this.#touched.add(namespace);
    this.#stepped.add(namespace);
    this.#begun.resolve();
    const storable = await storableCheckpoint(checkpoint, this.serde);
    let lineage: Lineage = { parentId: getCheckpointId(given) || undefined, newVersions: changed };
    if (!pacing?.atExit) await this.#held.passedBy(namespace);
    // A subgraph's delta channel is rebuilt from the steps since its last snapshot.
    else if (!("counters_since_delta_snapshot" in own)) lineage = this.#held.supersede(namespace, lineage);
    const { parentId, newVersions } = lineage;
    const [config, parentConfig] = [this.#at(namespace, checkpoint.id), this.#at(namespace, parentId)];
    const tuple = { config, checkpoint, metadata, parentConfig: parentId ? parentConfig : undefined };
    const state = namespace || pacing?.atExit ? undefined : await this.#stateOf(tuple);
    const tip: Tip | undefined = namespace ? undefined : { tuple, state, stored: false };
    this.#tip = tip ?? this.#tip;
    const store = async (): Promise<void> => {
      const isStep = tip && checkpoint.id !== this.#outcomeId;
      const step = isStep && (state ?? (await this.#stateOf(tuple)));
      await this.#backend.put(parentConfig, storable, metadata, newVersions);
      this.#bookmarker.stepped(namespace, checkpoint.id);
      if (tip) tip.stored = true;
      if (step) await committer.commit({ when: "soon", states: [step] });
    };
    if (pacing?.atExit) this.#held.add({ namespace, store, checkpointId: checkpoint.id, lineage });
    else if (pacing?.mayStop(state)) this.#held.add({ namespace, store });
    else await this.#held.run(store);
    const next = state?.tasks.map((task) => task.name);
    if (!pacing?.atExit && (next?.some((name) => name !== "__start__") ?? true)) await pacing?.pace();
    return config;
  }

  async #putWrites(given: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    const { pacing } = this.options;
    const [namespace, checkpointId] = [namespaceOf(given), this.#names.storedId(getCheckpointId(given))];
    this.#touched.add(namespace);
    if (!namespace) this.#writtenTo.add(checkpointId);
    const storable = await storableWrites(writes, this.serde);
    const pending = writes.map(([channel, value]): CheckpointPendingWrite => [taskId, channel, value]);
    const store = (): Promise<void> => {
      this.#bookmarker.wrote(namespace, checkpointId, pending);
      return this.#backend.putWrites(this.#at(namespace, checkpointId), storable, taskId, taskPath);
    };
    const asking = pacing !== undefined && asksOrAnswers(writes, taskId);
    if (asking || pacing?.atExit) return this.#held.add({ namespace, store, asking, checkpointId, writes: pending });
    await Promise.all([
      this.#held.release((held) => !held.asking && held.namespace === namespace),
      this.#held.run(store),
    ]);
  }

  /** A stored checkpoint as the graph is to see it. */
  #opened(stored: CheckpointTuple): CheckpointTuple {
    const tuple = this.#names.shown(withoutBareAnswer(stored));
    this.#names.workingFrom(tuple);
    this.#bookmarker.read(tuple);
    return tuple;
  }

  /** A checkpoint and its copies have the same tasks, so their subgraphs share namespaces. */
  #isOfOtherBranch({ config, metadata }: CheckpointTuple): boolean {
    const { start } = this.options;
    if (!start || !belongsTo(namespaceOf(config), start.tasks)) return false;
    return (metadata?.parents?.[""] ?? start.checkpointId) !== start.checkpointId;
  }

  /** The stored checkpoints of the graphs around a subgraph. */
  #parentsOf(namespace: string, { parents = {} }: CheckpointMetadata): Record<string, string> {
    const { start } = this.options;
    const stored = Object.entries(parents).map(([outer, id]) => [outer, this.#names.storedId(id)]);
    if (start && belongsTo(namespace, start.tasks)) stored.push(["", start.checkpointId]);
    return Object.fromEntries(stored);
  }

  /** Whether the subgraph of one of the top level's tasks has made a checkpoint. */
  #hasStepped({ id, name }: PendingTask): boolean {
    return [...this.#stepped].some((namespace) => [name, `${name}:${id}`].includes(namespace.split("|")[0] ?? ""));
  }

  async #lastState(baseId: string | undefined): Promise<NamedState> {
    const tip = this.#tip;
    const checkpointId = tip?.tuple.checkpoint.id ?? baseId;
    if (!checkpointId) throw new Error("The graph stopped without making a checkpoint.");
    if (tip && !this.#writtenTo.has(checkpointId)) return tip.state ?? this.#stateOf(tip.tuple);
    // Reducers may have changed the graph's own copy of the values since.
    const tuple =
      tip && !tip.stored ? tip.tuple : await this.#caughtUp(() => false).then(() => this.#topLevel(checkpointId));
    return this.#stateOf({ ...tuple, pendingWrites: this.#held.over(tuple.pendingWrites ?? [], checkpointId) });
  }

  async #stateOf(tuple: CheckpointTuple): Promise<NamedState> {
    const parentId = tuple.parentConfig?.configurable?.checkpoint_id ?? null;
    const summary = await this.#interpreter.interpret(tuple);
    return { ...summary, native: this.options.native, checkpointId: getCheckpointId(tuple.config), parentId };
  }

  async #topLevel(checkpointId: string): Promise<CheckpointTuple> {
    const tuple = await this.#backend.getTuple(this.#at("", checkpointId));
    if (tuple) return this.#opened(tuple);
    throw new CheckpointDamaged(
      `The checkpointer has lost checkpoint ${checkpointId} of thread ${this.options.threadId}.`,
    );
  }

  async #reader(config: RunnableConfig): Promise<BaseCheckpointSaver> {
    const namespace = namespaceOf(config);
    return this.#touched.has(namespace) ? this.#caughtUp((held) => held.namespace === namespace) : this.#backend;
  }

  async #caughtUp(wanted: (held: Held) => boolean): Promise<BaseCheckpointSaver> {
    await this.#held.release(wanted);
    await this.options.committer.commit({ when: "now" });
    return this.#backend;
  }

  #at(checkpoint_ns: string, checkpoint_id: string | undefined): RunnableConfig {
    return { configurable: { thread_id: this.options.threadId, checkpoint_ns, checkpoint_id } };
  }
}
