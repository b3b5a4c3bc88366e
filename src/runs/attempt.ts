import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { type CheckpointKind, type CheckpointState, findCheckpoint, insertCheckpoint } from "../checkpoints/rows.js";
import { isTransient, type Transaction } from "../db/database.js";
import { DocumentReader } from "../db/documents.js";
import { AttemptLost, CheckpointDamaged, messageOf, TidemarkError, toErrorRecord } from "../errors.js";
import type { RunEvent } from "../events/event.js";
import type { JsonObject } from "../json.js";
import { reach } from "../lifecycle/fault-points.js";
import { abortable, deferred } from "../lifecycle/latch.js";
import type { Log } from "../lifecycle/log.js";
import type { LockedThread } from "../threads/lock.js";
import { CANCEL_GRACE_MS } from "./cancellation.js";
import {
  type Attempt,
  type Completed,
  type Durability,
  type NewState,
  type RunReport,
  type RunRequest,
  requireSameFormat,
  type StepOptions,
  type Write,
} from "./executor.js";
import { Fenced, FencedWriter } from "./fenced-writer.js";
import type { Ending, Ledger } from "./ledger.js";
import { findRun, type Run } from "./rows.js";

class Cancelled extends Error {}
class HandedOver extends Error {}
class TimedOut extends Error {}

/** How long a step that is still being stored may hold up a timeout. */
const TIMEOUT_GRACE_MS = 30_000;
const MAX_ERROR_CHARACTERS = 16_384;

/** Drives an executor through one claimed attempt, and stores how it ended. */
export class RunAttempt implements Attempt {
  readonly owner: string;
  readonly threadId: string;
  readonly runId: string;
  readonly assistantId: string;
  readonly number: number;
  readonly request: RunRequest;
  readonly metadata: JsonObject;
  readonly continuing: boolean;
  base: Attempt["base"];

  readonly #abort = new AbortController();
  readonly signal: AbortSignal = this.#abort.signal;
  readonly #writer: FencedWriter;
  #format = "";
  #durability: Durability = "async";
  #parentId: string | null;
  #storing: Promise<void> = Promise.resolve();
  #draining = false;
  #stopping: Error | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly run: Run,
    private readonly log: Log,
  ) {
    ({ owner: this.owner, request: this.request, metadata: this.metadata, attempt: this.number } = run);
    ({ thread_id: this.threadId, run_id: this.runId, assistant_id: this.assistantId } = run);
    this.continuing = run.checkpoint_id !== null;
    this.#parentId = run.checkpoint_id ?? run.start_from ?? run.previous_head_id;
    const appender = { threadId: run.thread_id, runId: run.run_id, attempt: run.attempt };
    this.#writer = new FencedWriter(ledger, appender, run.report, (error) => this.#abort.abort(error));
    setMaxListeners(0, this.signal);
  }

  /** Never rejects. If not even the ending can be stored, the job's lease runs out and the run is tried again. */
  async drive(): Promise<void> {
    const details = { thread_id: this.threadId, run_id: this.runId, agent: this.run.graph_id, attempt: this.number };
    this.log.info(details, "Run started");
    try {
      await this.#execute();
      this.log.info(details, "Run succeeded");
    } catch (thrown) {
      const cause = this.signal.aborted ? this.signal.reason : thrown;
      this.#abort.abort(cause);
      await this.#fail(cause).then(
        () => this.log.info(details, `Run stopped: ${messageOf(cause)}`),
        (error) => this.log.warn(details, `Attempt abandoned: ${messageOf(error)}`),
      );
    }
  }

  cancel(): void {
    this.#stop(new Cancelled("It was cancelled."), CANCEL_GRACE_MS / 2);
  }

  /** Hands the run over at its next step. */
  drain(): void {
    this.#draining = true;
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
  }

  async step(prepare: (onRead: () => void) => Promise<NewState>, options: StepOptions = {}): Promise<void> {
    const { durability = this.#durability, alongside } = options;
    await this.#mayGoOn();
    const handOver = this.#draining;
    if (durability === "exit" && !handOver) return;
    const read = deferred<void>();
    const cursor = this.#writer.flush();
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
    if (this.#draining) {
      await this.#storing;
      this.#abort.abort(new HandedOver("It was handed over after a step."));
    }
    if (this.#stopping) await this.#mayGoOn();
    this.signal.throwIfAborted();
  }

  async write(work: Write): Promise<void> {
    this.signal.throwIfAborted();
    await this.#writer.write(work);
  }

  settled(): Promise<void> {
    return abortable(this.#storing, this.signal).catch(() => {});
  }

  async complete(state: NewState, alongside?: Write): Promise<Completed> {
    await this.#mayGoOn();
    await reach("outcome.before-commit");
    const paused = state.tasks.length > 0;
    const checkpointId = await this.#commit(paused ? "paused" : "turn", state, undefined, async (tx, thread) => {
      await alongside?.(tx);
      await this.#end(tx, thread, { status: "success", paused });
      await reach("outcome.in-commit");
    });
    await reach("outcome.committed");
    return { checkpointId };
  }

  async #execute(): Promise<void> {
    const { graph_id } = this.run;
    const executor = this.ledger.executors.get(graph_id);
    if (!executor) throw new TidemarkError("AgentNotFound", "failed", `This worker has no agent called ${graph_id}.`);
    this.#format = executor.format;
    this.#durability = this.request.durability ?? executor.durability;
    await this.#loadBase();
    // Clients drop whatever the last attempt sent beyond this state.
    if (this.number > 1) await this.emit({ channel: "values", data: this.base?.state.values ?? {} });
    const timedOut = new TimedOut(`The run took longer than its agent's timeoutSeconds, ${executor.timeoutSeconds}.`);
    const timer = setTimeout(() => this.#stop(timedOut, TIMEOUT_GRACE_MS), executor.timeoutSeconds * 1000);
    await executor.execute(this).finally(() => clearTimeout(timer));
  }

  async #loadBase(): Promise<void> {
    if (this.#parentId === null) return;
    const { db } = this.ledger;
    const checkpoint = await findCheckpoint(db, this.threadId, this.#parentId);
    if (!checkpoint) throw new CheckpointDamaged(`Checkpoint ${this.#parentId}, which this run starts from, is gone.`);
    requireSameFormat(this.run.graph_id, { format: this.#format }, checkpoint);
    const documents = new DocumentReader(db, this.threadId);
    this.base = { checkpoint, state: await documents.read<CheckpointState>(checkpoint.state) };
    this.#writer.knows(documents.digests);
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
    // An origin is where the run starts from, and not yet any of its work.
    const column = kind === "origin" || kind === "setup" ? "start_from" : "checkpoint_id";
    await this.#writer.write(async (tx, thread) => {
      const place = { attempt: this.number, format: this.#format, eventSeq: eventSeq ?? thread.lastSeq };
      await insertCheckpoint(tx, { ...checkpoint, ...place });
      await tx.query(
        `WITH run AS (UPDATE tidemark.runs SET ${column} = $3, updated_at = now() WHERE run_id = $2)
         UPDATE tidemark.threads SET head_id = $3, state_updated_at = now() WHERE thread_id = $1`,
        [threadId, runId, checkpointId],
      );
      await andThen(tx, thread);
    });
    this.#parentId = checkpointId;
    return checkpointId;
  }

  async #end(tx: Transaction, thread: LockedThread, ending: Ending): Promise<void> {
    const run = await findRun(tx, this.runId);
    if (run) await this.ledger.end(tx, thread, run, ending);
  }

  async #fail(cause: unknown): Promise<void> {
    if (cause instanceof Fenced) throw cause;
    const { name, message } = toErrorRecord(cause);
    const error = { error: name, message: message.slice(0, MAX_ERROR_CHARACTERS) };
    await this.#writer.writeLast((tx, thread) => {
      if (cause instanceof HandedOver) return this.ledger.release(tx, thread);
      if (cause instanceof AttemptLost || isTransient(cause)) return this.ledger.release(tx, thread, error.message);
      if (cause instanceof Cancelled) return this.#end(tx, thread, { status: "interrupted" });
      if (cause instanceof TimedOut)
        return this.#end(tx, thread, { status: "timeout", error: { ...error, error: "RunTimeout" } });
      return this.#end(tx, thread, { status: "error", error });
    });
  }
}
