import type { Database } from "../../platform/db/database.js";
import { DocumentReader } from "../../platform/db/documents.js";
import type { Signals } from "../../platform/db/signals.js";
import { CheckpointDamaged, TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { ownerOf, type Principal, userOf } from "../../platform/principal.js";
import { matchesFilter } from "../../storage/checkpoints/metadata-filter.js";
import { type Checkpoint, findBase, listCheckpoints, NO_RUN } from "../../storage/checkpoints/rows.js";
import type { AgentRules } from "../access/agent-rules.js";
import { audit } from "../access/audit.js";
import { threadTopic } from "../events/event.js";
import { lockThread } from "../threads/lock.js";
import { type ThreadState, ThreadStates } from "../threads/states.js";
import { getThread, refreshThread, requireCheckpoint, type Thread, unlessDeleted } from "../threads/threads.js";
import { type Agent, requireSameFormat } from "./agent.js";
import { RestJournal, threadBusy } from "./rest-journal.js";
import type {
  CheckpointAddress,
  HistoryQuery,
  StateView,
  Superstep,
  ThreadAtHand,
  Whereabouts,
} from "./state-keeper.js";
import type { RunTransitions } from "./transitions.js";

const PAGE = 100;
const READ_TRIES = 3;

export function describeCheckpoint({ runId, kind, pinned, removedAt, eventSeq }: Checkpoint): JsonObject {
  const run_id = runId === NO_RUN ? null : runId;
  return { run_id, kind, pinned, files_removed: removedAt !== null, event_seq: eventSeq };
}

export function toStateView(thread_id: string, { checkpoint, values, tasks }: ThreadState): StateView {
  const at = (checkpoint_id: string | null): CheckpointAddress => ({
    thread_id,
    checkpoint_ns: "",
    checkpoint_id,
    checkpoint_map: null,
  });
  return {
    values,
    next: tasks.map((task) => task.name),
    tasks: tasks.map((task) => ({ ...task, error: null, checkpoint: null, state: null })),
    checkpoint: at(checkpoint?.checkpointId ?? null),
    parent_checkpoint: checkpoint?.parentId ? at(checkpoint.parentId) : null,
    metadata: checkpoint ? { source: "loop", ...describeCheckpoint(checkpoint) } : {},
    created_at: checkpoint?.createdAt ?? null,
  };
}

/**
 * Reads and changes a thread's state as the API shows it: through its agent's keeper if it has one, and otherwise from
 * its checkpoints alone. A `Thread` argument is one that the caller has been allowed to see.
 */
export class StateAccess {
  readonly #states: ThreadStates;

  constructor(
    private readonly db: Database,
    private readonly signals: Signals,
    private readonly agents: ReadonlyMap<string, Agent>,
    private readonly transitions: RunTransitions,
    private readonly rules: AgentRules,
  ) {
    this.#states = new ThreadStates(db);
  }

  get(thread: Thread, where: Whereabouts & { subgraphs?: boolean }): Promise<StateView> {
    return this.#againIfOvertaken(thread, (current) => this.#get(current, where));
  }

  /** Newest first. */
  history(thread: Thread, query: HistoryQuery): Promise<StateView[]> {
    return this.#againIfOvertaken(thread, (current) => this.#history(current, query));
  }

  /** A read takes no lock, so what is pruned or rolled back under it looks like damage. Real damage stays. */
  async #againIfOvertaken<T>(thread: Thread, read: (thread: Thread) => Promise<T>, tries = READ_TRIES): Promise<T> {
    try {
      return await unlessDeleted(read(thread), () => refreshThread(this.db, thread));
    } catch (error) {
      if (!(error instanceof CheckpointDamaged) || tries === 1) throw error;
      return this.#againIfOvertaken(await refreshThread(this.db, thread), read, tries - 1);
    }
  }

  async #get(
    thread: Thread,
    { subgraphs = false, ...where }: Whereabouts & { subgraphs?: boolean },
  ): Promise<StateView> {
    const { thread_id } = thread;
    const { agent, atHand } = await this.#open(thread);
    const place = await this.#resolve(thread, where);
    const keeper = atHand.head && agent?.format === atHand.head.checkpoint.format ? agent.keeper : undefined;
    let view = await keeper?.read(atHand, place, subgraphs);
    const { checkpoint_id, checkpoint_ns } = place;
    if (checkpoint_ns) {
      if (!view && checkpoint_id) {
        const message = `Thread ${thread_id} has no checkpoint ${checkpoint_id} in that namespace.`;
        throw new TidemarkError("CheckpointNotFound", "not-found", message);
      }
      return view ?? toStateView(thread_id, { checkpoint: undefined, values: {}, tasks: [] });
    }
    view ??= toStateView(
      thread_id,
      await (checkpoint_id ? this.#states.at(thread, checkpoint_id) : this.#states.head(thread)),
    );
    // Clients take an empty `next` to mean that there is no run to attach to.
    const starting = !checkpoint_id && thread.status === "busy" && view.next.length === 0;
    return starting ? { ...view, next: ["__start__"] } : view;
  }

  async #history(thread: Thread, query: HistoryQuery): Promise<StateView[]> {
    const { thread_id } = thread;
    const { agent, atHand } = await this.#open(thread);
    if (query.before && !query.checkpoint_ns) await requireCheckpoint(this.db, thread_id, query.before);
    if (agent?.keeper && agent.format === atHand.head?.checkpoint.format) {
      return agent.keeper.history(atHand, query);
    }
    const views: StateView[] = [];
    const documents = new DocumentReader(this.db, thread_id);
    for await (const checkpoint of query.checkpoint_ns ? [] : atHand.checkpoints(query.before)) {
      if (!matchesFilter({ source: "loop", ...describeCheckpoint(checkpoint) }, query.metadata)) continue;
      const state = await documents.read<ThreadState>(checkpoint.state);
      if (views.push(toStateView(thread_id, { ...state, checkpoint })) >= query.limit) break;
    }
    return views;
  }

  /** Applies updates as if nodes had returned them, and returns the new checkpoint's place. */
  async update(
    principal: Principal,
    threadId: string,
    { supersteps, ...where }: Whereabouts & { supersteps: Superstep[] },
  ): Promise<JsonObject> {
    const thread = await getThread(this.db, principal, threadId);
    const { thread_id } = thread;
    if (thread.status === "busy") throw threadBusy(thread_id);
    const { name, agent, atHand } = await this.#open(thread);
    if (!name || !agent) {
      const message = name
        ? `Thread ${thread_id} belongs to ${JSON.stringify(name.slice(0, 100))}, which this server does not have.`
        : `Thread ${thread_id} has no graph yet. Run one on it, or set graph_id in its metadata.`;
      throw new TidemarkError("ThreadHasNoGraph", "malformed", message);
    }
    if (!agent.keeper) {
      const message = `The state of ${name} is its conversation and its files, which only a run can change.`;
      throw new TidemarkError("StateNotEditable", "conflict", message);
    }
    this.rules.requireUse(principal, name);
    // An edit can stand in for the node that asks, or change what is being approved.
    this.rules.requireApprover(principal, name, "Editing state");
    requireSameFormat(name, agent, atHand.head?.checkpoint);
    if (this.rules.hasApprovers(name)) await audit(this.db, principal, "state.edit", { agent: name, thread_id });
    const checkpoint = await agent.keeper.update(
      ownerOf(userOf(principal)),
      atHand,
      await this.#resolve(thread, where),
      supersteps,
    );
    await atHand.journal.stored();
    if (atHand.head?.checkpoint.kind === "paused") {
      await this.db.transaction(async (tx) => {
        const locked = await lockThread(tx, thread_id);
        if (locked) await this.transitions.reconsider(tx, locked);
      });
    }
    this.signals.publish(threadTopic(thread_id));
    return checkpoint;
  }

  /** The top level's checkpoints are those in the thread, whatever else a keeper may have. */
  async #resolve({ thread_id }: Thread, where: Whereabouts): Promise<Whereabouts> {
    if (where.checkpoint_ns || !where.checkpoint_id) return where;
    const { checkpointId } = await requireCheckpoint(this.db, thread_id, where.checkpoint_id);
    return { ...where, checkpoint_id: checkpointId };
  }

  /** The thread's agent is the one that made its head, or else the one that its metadata names. */
  async #open(thread: Thread): Promise<{ name?: string; agent?: Agent; atHand: ThreadAtHand }> {
    const { db, agents } = this;
    const { thread_id: threadId, head_id: headId } = thread;
    const documents = new DocumentReader(db, threadId, { keepAll: true });
    const head = headId ? await findBase(db, documents, threadId, headId) : undefined;
    const named = (head?.state.native as { agent?: unknown } | null)?.agent ?? thread.metadata.graph_id;
    const name = typeof named === "string" ? named : undefined;
    const agent = name === undefined ? undefined : agents.get(name);
    const journal = new RestJournal(db, { threadId, headId, format: agent?.format ?? "" }, documents);
    async function* checkpoints(before?: string): AsyncGenerator<Checkpoint> {
      for (let page: Checkpoint[] | undefined; !page || page.length === PAGE; ) {
        page = await listCheckpoints(db, threadId, { limit: PAGE, before: page?.at(-1)?.checkpointId ?? before });
        yield* page;
      }
    }
    return { name, agent, atHand: { threadId, head, journal, checkpoints } };
  }
}
