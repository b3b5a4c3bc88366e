import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Durability } from "../../client/wire/runs.js";
import type { Transaction } from "../../platform/db/database.js";
import { CheckpointDamaged, messageOf, TidemarkError, toErrorRecord } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { reach } from "../../platform/lifecycle/fault-points.js";
import { abortable, deferred } from "../../platform/lifecycle/latch.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Waits } from "../../platform/lifecycle/waits.js";
import type { Spending } from "../../sandbox/models/access.js";
import {
  type CheckpointKind,
  type CheckpointState,
  findBase,
  findCheckpoint,
  insertCheckpoint,
} from "../../storage/checkpoints/rows.js";
import type { RunEvent } from "../events/event.js";
import type { ClaimedRun } from "../queue/claim.js";
import type { LockedThread } from "../threads/lock.js";
import { searchableValues } from "../threads/searchable-values.js";
import { payerOf, type UsageLedger } from "../usage/ledger.js";
import { RunSpending } from "../usage/run-spending.js";
import {
  type Agent,
  type Attempt,
  type Completed,
  type Journal,
  type NamedState,
  type NewState,
  type RunReport,
  type RunRequest,
  requireSameFormat,
  type StepOptions,
  type Write,
} from "./agent.js";
import { acknowledgeCancel } from "./cancellation.js";
import { Fenced, FencedWriter, type WriterParts } from "./fenced-writer.js";
import type { Lease } from "./lease.js";
import type { AttemptObserver } from "./observer.js";
import { answeredInterrupts } from "./resume.js";
import { advanceTo, findRun, replacedRequests } from "./rows.js";
import { Cancelled, consequenceOf, HandedOver, TimedOut } from "./stop-causes.js";
import type { Ending, RunTransitions } from "./transitions.js";
import { filesOf } from "./unfinished.js";

/** How long a step that is still being stored may hold up a hand-over whose time has come. */
const HANDOVER_GRACE_MS = 1500;

export interface AttemptParts extends WriterParts {
  agents: ReadonlyMap<string, Agent>;
  usage: UsageLedger;
  transitions: RunTransitions;
}

/** Drives an agent through one claimed attempt, and stores how it ended. */
export class RunAttempt implements Attempt {
  readonly owner: string;
  readonly threadId: string;
  readonly runId: string;
  readonly assistantId: string;
  readonly number: number;
  readonly request: RunRequest;
  readonly metadata: JsonObject;
  readonly inheritedMetadata: JsonObject;
  readonly continuing: boolean;
  base: Attempt["base"];

  readonly #abort = new AbortController();
  readonly signal: AbortSignal = this.#abort.signal;
  readonly #lose = new AbortController();
  readonly lost: AbortSignal = this.#lose.signal;
  readonly #drain = new AbortController();
  readonly draining: AbortSignal = this.#drain.signal;
  readonly journal: Journal;
  readonly spending: Spending;
  readonly waits: Waits = new Waits((message) => {
    this.log.warn({ thread_id: this.threadId, run_id: this.runId }, message);
    this.emit({ channel: "custom", data: { name: "tidemark", payload: { type: "notice", message } } }).catch(() => {});
  });
  readonly #writer: FencedWriter;
  readonly #format: string;
  #durability: Durability = "async";
  #parentId: string | null;
  #storing: Promise<void> = Promise.resolve();
  #paced: Promise<void> = Promise.resolve();
  #handingOver: HandedOver | undefined;
  /** Whether the run has been ended by `keep`. */
  #kept = false;
  #concluding = false;
  #observer: AttemptObserver | undefined;

  constructor(
    private readonly parts: AttemptParts,
    private readonly run: ClaimedRun,
    readonly lease: Lease,
    private readonly log: Log,
  ) {
    ({ owner: this.owner, request: this.request, metadata: this.metadata, attempt: this.number } = run);
    ({ thread_id: this.threadId, run_id: this.runId, assistant_id: this.assistantId } = run);
    this.inheritedMetadata = run.inherited;
    this.continuing = run.checkpoint_id !== null;
    this.#parentId = run.checkpoint_id ?? run.start_from ?? run.previous_head_id;
    this.#format = parts.agents.get(run.graph_id)?.format ?? "";
    const author = { threadId: run.thread_id, runId: run.run_id, attempt: run.attempt, format: this.#format };
    this.#writer = new FencedWriter(parts, author, run.report, lease.ended, this.#lose);
    this.journal = this.#writer;
    const charge = {
      ...payerOf(run.owner, run.request.user),
      agent: run.graph_id,
      thread_id: run.thread_id,
      run_id: run.run_id,
    };
    this.spending = new RunSpending(parts.usage, charge, (tokens) => this.#observer?.used(tokens));
    setMaxListeners(0, this.signal, this.lost);
    this.lost.addEventListener("abort", () => this.#abort.abort(this.lost.reason));
  }

  /** Never rejects. If not even the ending can be stored, the job's lease runs out and the run is tried again. */
  async drive(observer: AttemptObserver): Promise<void> {
    this.#observer = observer;
    const details = { thread_id: this.threadId, run_id: this.runId, agent: this.run.graph_id, attempt: this.number };
    this.log.info(details, "Run started");
    try {
      await this.#execute();
      if (this.#kept) throw this.signal.reason;
      this.log.info(details, "Run succeeded");
    } catch (thrown) {
      const cause = this.#causeOf(thrown);
      this.#lose.abort(cause);
      observer.stopped(cause);
      await this.#fail(cause).then(
        () => this.log.info({ ...details, error: toErrorRecord(cause).name }, `Run stopped: ${messageOf(cause)}`),
        (error) => this.log.warn(details, `Attempt abandoned: ${messageOf(error)}`),
      );
    }
  }

  cancel(): void {
    const cancelled = new Cancelled("It was cancelled.");
    this.#abort.abort(cancelled);
    // This is called again at each heartbeat, so a failure here needs no second try.
    acknowledgeCancel(this.parts.db.reserved, this.runId, this.number).then(
      (action) => action === "rollback" && this.#lose.abort(cancelled),
      () => {},
    );
  }

  /** Hands the run over at its next step. */
  drain(): void {
    this.#drain.abort();
  }

  /** Hands the run over now. The step in progress will run again. */
  handOver(): void {
    this.#handingOver ??= new HandedOver("It was handed over in the middle of a step.");
    const letGo = (): void => this.#lose.abort(this.#handingOver);
    // A step that has been read but not yet stored needs its sandbox a little longer, and so does a stopped turn.
    setTimeout(letGo, HANDOVER_GRACE_MS).unref();
    if (!this.signal.aborted) void this.settled().then(letGo);
  }

  abandon(why: string): void {
    this.lease.end(new Fenced(why));
    // Storing the outcome ends the job too, and the agent then still tidies up. If it is refused, that write says so.
    if (!this.#concluding) this.#lose.abort(new Fenced(why));
  }

  async unheard(): Promise<RunRequest[]> {
    const replaces = this.run.multitask_strategy === "interrupt" && !this.continuing;
    return replaces ? replacedRequests(this.parts.db, this.threadId, this.runId) : [];
  }

  async begin(state: NewState, kind: "origin" | "setup" = "origin"): Promise<void> {
    await this.#mayGoOn();
    await this.#commit(kind, state, undefined, async () => {});
    await this.#loadBase();
  }

  async emit(event: RunEvent): Promise<void> {
    this.lost.throwIfAborted();
    await this.#writer.emit(event);
  }

  report(report: RunReport): void {
    this.#writer.addReport(report);
  }

  async step(prepare: (onRead: () => void) => Promise<NewState>, options: StepOptions = {}): Promise<void> {
    const { durability = this.#durability, alongside } = options;
    await this.#mayGoOn();
    const handOver = this.draining.aborted;
    if (durability === "exit" && !handOver) return;
    const read = deferred<void>();
    const cursor = this.#writer.write();
    this.#storing = (async () => {
      const state = await prepare(read.resolve);
      await reach("step.before-commit");
      await this.#commit("step", state, await cursor, async (tx) => {
        await alongside?.(tx);
        await reach("step.in-commit");
      });
      await reach("step.committed");
    })().catch((error) => this.#abort.abort(error));
    await (durability === "async" ? Promise.race([Promise.all([read.promise, cursor]), this.#storing]) : this.#storing);
    if (this.draining.aborted) {
      await this.#storing;
      if (!this.signal.aborted) this.#lose.abort(new HandedOver("It was handed over after a step."));
    }
    if (this.#handingOver) await this.#mayGoOn();
    this.signal.throwIfAborted();
  }

  async pace(): Promise<void> {
    await this.#paced;
    this.#paced = this.#writer.stored().then(() => reach("step.committed"));
    this.#paced.catch(() => {});
    if (this.#durability === "sync") await this.#paced;
    this.signal.throwIfAborted();
  }

  async yield(): Promise<never> {
    await this.#writer.stored();
    throw new HandedOver("It was handed over after a step.");
  }

  async write(work: Write): Promise<void> {
    this.signal.throwIfAborted();
    await this.#writer.write(work);
  }

  settled(): Promise<void> {
    return abortable(this.#storing, this.lost).catch(() => {});
  }

  async complete(state: NewState | NamedState, alongside?: Write): Promise<Completed> {
    // The last events then go with the outcome, and not in a write of their own.
    this.#writer.hold();
    await this.settled();
    if (this.signal.aborted) return this.keep(this.signal.reason, state, alongside);
    const paused = state.tasks.length > 0;
    return this.#conclude(state, paused ? "paused" : "turn", { status: "success", hasQuestion: paused }, alongside);
  }

  keeps(cause: unknown): boolean {
    return this.#keptEnding(cause) !== undefined;
  }

  async keep(cause: unknown, work: NewState | NamedState, alongside?: Write): Promise<Completed> {
    this.#writer.hold();
    this.#abort.abort(cause);
    await this.settled();
    const ending = this.#keptEnding(cause);
    if (!ending) throw cause;
    const { db, agents } = this.parts;
    const { runId, request } = this;
    const run = { runId, request, status: ending.status, error: "error" in ending ? ending.error : null };
    const marked = agents.get(this.run.graph_id)?.recordUnfinished?.({ ...run, inputTaken: true }, work);
    if (marked) await this.emit({ channel: "values", data: marked.values });
    const state = { ...work, ...marked };
    if (!("checkpointId" in state)) {
      state.files ??= await filesOf(db, await findCheckpoint(db, this.threadId, this.#parentId));
    }
    const asks = state.tasks.some((task) => task.interrupts.length > 0);
    const completed = await this.#conclude(state, asks ? "paused" : "partial", ending, alongside);
    this.#kept = true;
    return completed;
  }

  async #execute(): Promise<void> {
    const { graph_id } = this.run;
    const agent = this.parts.agents.get(graph_id);
    if (!agent) throw new TidemarkError("AgentNotFound", "failed", `This worker has no agent called ${graph_id}.`);
    this.#durability = this.request.durability ?? agent.durability;
    await this.#loadBase();
    // Clients drop whatever the last attempt sent beyond this state.
    if (this.number > 1) await this.emit({ channel: "values", data: this.base?.state.values ?? {} });
    const interrupt_ids = this.continuing ? [] : answeredInterrupts(this);
    if (interrupt_ids.length > 0) await this.emit({ channel: "input.answered", data: { interrupt_ids } });
    const timedOut = new TimedOut(`The run took longer than its agent's timeoutSeconds, ${agent.timeoutSeconds}.`);
    const timer = setTimeout(() => this.#abort.abort(timedOut), agent.timeoutSeconds * 1000);
    await agent.execute(this).finally(() => clearTimeout(timer));
  }

  async #loadBase(): Promise<void> {
    if (this.#parentId === null) return;
    const base = await findBase(this.parts.db, this.journal.documents, this.threadId, this.#parentId);
    if (!base) throw new CheckpointDamaged(`Checkpoint ${this.#parentId}, which this run starts from, is gone.`);
    requireSameFormat(this.run.graph_id, { format: this.#format }, base.checkpoint);
    this.base = base;
  }

  /** Waits for the step that is being stored, and throws if the attempt is to stop. */
  async #mayGoOn(): Promise<void> {
    await this.settled();
    if (this.#handingOver) this.#lose.abort(this.#handingOver);
    this.signal.throwIfAborted();
  }

  /** Whatever an agent throws once it has been told to stop is only an echo of that. */
  #causeOf(thrown: unknown): unknown {
    if (this.lost.reason instanceof Fenced) return this.lost.reason;
    return this.signal.aborted ? this.signal.reason : thrown;
  }

  /** How the run ends, if it does so and what it has done can be stored. */
  #keptEnding(thrown: unknown): Exclude<Ending, { status: "success" }> | undefined {
    const next = this.lost.aborted ? {} : consequenceOf(this.#causeOf(thrown));
    return "ending" in next && !("refusal" in next.ending && next.ending.refusal) ? next.ending : undefined;
  }

  async #conclude(
    state: NewState | NamedState,
    kind: CheckpointKind,
    ending: Ending,
    alongside: Write | undefined,
  ): Promise<Completed> {
    await this.spending.settle();
    await reach("outcome.before-commit");
    const finish = async (tx: Transaction, thread: LockedThread): Promise<void> => {
      await alongside?.(tx);
      await this.#end(tx, thread, ending);
      await reach("outcome.in-commit");
    };
    this.#concluding = true;
    const checkpointId = await ("checkpointId" in state
      ? this.#writer.conclude(state, kind, finish)
      : this.#commit(kind, state, undefined, finish));
    await reach("outcome.committed");
    return { checkpointId };
  }

  async #commit(
    kind: CheckpointKind,
    { files, values, tasks, native }: NewState,
    eventSeq: number | undefined,
    andThen: (tx: Transaction, thread: LockedThread) => Promise<void>,
  ): Promise<string> {
    const { owner, threadId, runId } = this;
    const checkpointId = randomUUID();
    const state = this.#writer.encode({ values, tasks, native } satisfies CheckpointState);
    const checkpoint = { checkpointId, threadId, owner, runId, kind, state, files, parentId: this.#parentId };
    const searchable = searchableValues(values);
    await this.#writer.write(async (tx, thread) => {
      const place = { attempt: this.number, format: this.#format, eventSeq: eventSeq ?? thread.lastSeq };
      await insertCheckpoint(tx, { ...checkpoint, ...place });
      await advanceTo(tx, checkpoint, searchable);
      await andThen(tx, thread);
    });
    this.#parentId = checkpointId;
    if (files?.cost) this.#observer?.checkpointed({ kind, ...files.cost });
    return checkpointId;
  }

  async #end(tx: Transaction, thread: LockedThread, ending: Ending): Promise<void> {
    const run = await findRun(tx, this.runId);
    if (run) await this.parts.transitions.end(tx, thread, run, ending);
  }

  async #fail(cause: unknown): Promise<void> {
    if (this.#kept) return;
    if (cause instanceof Fenced) throw cause;
    const next = consequenceOf(cause);
    await this.spending.settle();
    await this.#writer.writeLast((tx, thread) =>
      "ending" in next
        ? this.#end(tx, thread, next.ending)
        : this.parts.transitions.release(tx, thread, this.lease.inOutage() ? undefined : next.failure),
    );
  }
}
