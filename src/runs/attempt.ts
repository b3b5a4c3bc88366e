import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { type CheckpointKind, type CheckpointState, findBase, insertCheckpoint } from "../checkpoints/rows.js";
import type { Transaction } from "../db/database.js";
import { CheckpointDamaged, messageOf, TidemarkError, toErrorRecord } from "../errors.js";
import type { RunEvent } from "../events/event.js";
import type { JsonObject } from "../json.js";
import { reach } from "../lifecycle/fault-points.js";
import { abortable, deferred } from "../lifecycle/latch.js";
import type { Log } from "../lifecycle/log.js";
import type { LockedThread } from "../threads/lock.js";
import { searchableValues } from "../threads/searchable-values.js";
import { CANCEL_GRACE_MS } from "./cancellation.js";
import type { ClaimedRun } from "./claim.js";
import {
  type Attempt,
  type Completed,
  type Durability,
  type Journal,
  type NamedState,
  type NewState,
  type RunReport,
  type RunRequest,
  requireSameFormat,
  type StepOptions,
  type Write,
} from "./executor.js";
import { Fenced, FencedWriter } from "./fenced-writer.js";
import type { Ending, Ledger } from "./ledger.js";
import type { AttemptObserver } from "./observer.js";
import { answeredInterrupts } from "./resume.js";
import { advanceTo, findRun } from "./rows.js";
import { Cancelled, consequenceOf, HandedOver, TimedOut } from "./stop-causes.js";

/** How long a step that is still being stored may hold up a timeout. */
const TIMEOUT_GRACE_MS = 30_000;

/** Drives an executor through one claimed attempt, and stores how it ended. */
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
  readonly #drain = new AbortController();
  readonly draining: AbortSignal = this.#drain.signal;
  readonly journal: Journal;
  readonly #writer: FencedWriter;
  readonly #format: string;
  #durability: Durability = "async";
  #parentId: string | null;
  #storing: Promise<void> = Promise.resolve();
  #paced: Promise<void> = Promise.resolve();
  #stopping: Error | undefined;
  #observer: AttemptObserver | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly run: ClaimedRun,
    private readonly log: Log,
  ) {
    ({ owner: this.owner, request: this.request, metadata: this.metadata, attempt: this.number } = run);
    ({ thread_id: this.threadId, run_id: this.runId, assistant_id: this.assistantId } = run);
    this.inheritedMetadata = run.inherited;
    this.continuing = run.checkpoint_id !== null;
    this.#parentId = run.checkpoint_id ?? run.start_from ?? run.previous_head_id;
    this.#format = ledger.executors.get(run.graph_id)?.format ?? "";
    const author = { threadId: run.thread_id, runId: run.run_id, attempt: run.attempt, format: this.#format };
    this.#writer = new FencedWriter(ledger, author, run.report, this.#abort);
    this.journal = this.#writer;
    setMaxListeners(0, this.signal);
  }

  /** Never rejects. If not even the ending can be stored, the job's lease runs out and the run is tried again. */
  async drive(observer: AttemptObserver): Promise<void> {
    this.#observer = observer;
    const details = { thread_id: this.threadId, run_id: this.runId, agent: this.run.graph_id, attempt: this.number };
    this.log.info(details, "Run started");
    try {
      await this.#execute();
      this.log.info(details, "Run succeeded");
    } catch (thrown) {
      const cause = this.signal.aborted ? this.signal.reason : thrown;
      this.#abort.abort(cause);
      observer.stopped(cause);
      await this.#fail(cause).then(
        () => this.log.info({ ...details, error: toErrorRecord(cause).name }, `Run stopped: ${messageOf(cause)}`),
        (error) => this.log.warn(details, `Attempt abandoned: ${messageOf(error)}`),
      );
    }
  }

  cancel(): void {
    this.#stop(new Cancelled("It was cancelled."), CANCEL_GRACE_MS / 2);
  }

  /** Hands the run over at its next step. */
  drain(): void {
    this.#drain.abort();
  }

  /** Hands the run over now. The step in progress will run again. */
  handOver(): void {
    this.#stop(new HandedOver("It was handed over in the middle of a step."), CANCEL_GRACE_MS / 2);
  }

  abandon(why: string): void {
    this.#abort.abort(new Fenced(why));
  }

  async begin(state: NewState, kind: "origin" | "setup" = "origin"): Promise<void> {
    await this.#mayGoOn();
    await this.#commit(kind, state, undefined, async () => {});
    await this.#loadBase();
  }

  async emit(event: RunEvent): Promise<void> {
    this.signal.throwIfAborted();
    await this.#writer.emit(event);
  }

  report(report: RunReport): void {
    this.#writer.addReport(report);
    this.#observer?.used(report.usage ?? {});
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
      this.#abort.abort(new HandedOver("It was handed over after a step."));
    }
    if (this.#stopping) await this.#mayGoOn();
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
    return abortable(this.#storing, this.signal).catch(() => {});
  }

  async complete(state: NewState | NamedState, alongside?: Write): Promise<Completed> {
    // The last events then go with the outcome, and not in a write of their own.
    this.#writer.hold();
    await this.#mayGoOn();
    await reach("outcome.before-commit");
    const paused = state.tasks.length > 0;
    const kind = paused ? "paused" : "turn";
    const finish = async (tx: Transaction, thread: LockedThread): Promise<void> => {
      await alongside?.(tx);
      await this.#end(tx, thread, { status: "success", paused });
      await reach("outcome.in-commit");
    };
    const checkpointId = await ("checkpointId" in state
      ? this.#writer.conclude(state, kind, finish)
      : this.#commit(kind, state, undefined, finish));
    await reach("outcome.committed");
    return { checkpointId };
  }

  async #execute(): Promise<void> {
    const { graph_id } = this.run;
    const executor = this.ledger.executors.get(graph_id);
    if (!executor) throw new TidemarkError("AgentNotFound", "failed", `This worker has no agent called ${graph_id}.`);
    this.#durability = this.request.durability ?? executor.durability;
    await this.#loadBase();
    // Clients drop whatever the last attempt sent beyond this state.
    if (this.number > 1) await this.emit({ channel: "values", data: this.base?.state.values ?? {} });
    const interrupt_ids = this.continuing ? [] : answeredInterrupts(this);
    if (interrupt_ids.length > 0) await this.emit({ channel: "input.answered", data: { interrupt_ids } });
    const timedOut = new TimedOut(`The run took longer than its agent's timeoutSeconds, ${executor.timeoutSeconds}.`);
    const timer = setTimeout(() => this.#stop(timedOut, TIMEOUT_GRACE_MS), executor.timeoutSeconds * 1000);
    await executor.execute(this).finally(() => clearTimeout(timer));
  }

  async #loadBase(): Promise<void> {
    if (this.#parentId === null) return;
    const base = await findBase(this.ledger.db, this.journal.documents, this.threadId, this.#parentId);
    if (!base) throw new CheckpointDamaged(`Checkpoint ${this.#parentId}, which this run starts from, is gone.`);
    requireSameFormat(this.run.graph_id, { format: this.#format }, base.checkpoint);
    this.base = base;
  }

  /** Waits for the step that is being stored, and throws if the attempt is to stop. */
  async #mayGoOn(): Promise<void> {
    await this.settled();
    if (this.#stopping) this.#abort.abort(this.#stopping);
    this.signal.throwIfAborted();
  }

  /** A step that has been read but not yet stored needs its sandbox a little longer. */
  #stop(reason: Error, graceMs: number): void {
    this.#stopping ??= reason;
    const abort = (): void => this.#abort.abort(this.#stopping);
    const timer = setTimeout(abort, graceMs);
    void this.settled().then(() => {
      clearTimeout(timer);
      abort();
    });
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
    if (run) await this.ledger.end(tx, thread, run, ending);
  }

  async #fail(cause: unknown): Promise<void> {
    if (cause instanceof Fenced) throw cause;
    const next = consequenceOf(cause);
    await this.#writer.writeLast((tx, thread) =>
      "ending" in next ? this.#end(tx, thread, next.ending) : this.ledger.release(tx, thread, next.failure),
    );
  }
}
