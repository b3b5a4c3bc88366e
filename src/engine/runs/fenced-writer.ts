import { type Database, isTransient, type Queryable, type Transaction } from "../../platform/db/database.js";
import { DocumentReader, DocumentWriter } from "../../platform/db/documents.js";
import { toBytes } from "../../platform/db/lossless.js";
import type { Signals } from "../../platform/db/signals.js";
import { type Deferred, deferred } from "../../platform/lifecycle/latch.js";
import { retry } from "../../platform/lifecycle/retry.js";
import type { CheckpointKind } from "../../storage/checkpoints/rows.js";
import { type EventLimits, encodeEvent, evict, isOverLimits } from "../events/append.js";
import { type RunEvent, threadTopic } from "../events/event.js";
import { type LockedThread, lockThread } from "../threads/lock.js";
import type { Journal, NamedState, RunReport } from "./agent.js";
import { type Author, Batch, type RowKind } from "./batch.js";

/** The attempt no longer owns its run, or cannot prove that it does. It must stop and write nothing more. */
export class Fenced extends Error {
  override name = "Fenced";
}

/** An agent that emits faster than the database stores waits once this much is buffered. */
const BUFFER_EVENTS = 500;
const BUFFER_CHARACTERS = 1024 * 1024;

export interface WriterParts {
  db: Database;
  signals: Signals;
  eventLimits: EventLimits;
}

type Work = (tx: Transaction, thread: LockedThread) => Promise<void>;

/**
 * All the writes of one attempt, in order. What arrives in one turn of the event loop, or during a write, goes together
 * in the next. Each write is numbered, so one whose commit was not acknowledged can be sent again and is applied once.
 */
export class FencedWriter implements Journal {
  readonly documents: DocumentReader;
  readonly #encoder = new DocumentWriter();
  #batch = new Batch();
  /** Settles when `#batch` has been written. */
  #written: Deferred<void> = deferred();
  /** Settles when the last batch that held state has. */
  #stateWritten: Promise<void> = Promise.resolve();
  #characters = 0;
  #writes = 0;
  #last: Promise<number | undefined> = Promise.resolve(undefined);
  #flushing = false;
  #held = false;

  /** `attempt` is aborted when a write fails, and nothing more is taken once it has been. */
  constructor(
    private readonly parts: WriterParts,
    private readonly author: Author,
    private report: RunReport,
    /** Until this aborts, a write waits for a database that is down or full. */
    private readonly leaseEnded: AbortSignal,
    private readonly attempt: AbortController,
  ) {
    const onFetched = (digests: string[]): void => this.#encoder.knows(digests);
    this.documents = new DocumentReader(parts.db, author.threadId, { keepAll: true, onFetched });
  }

  encode(document: unknown): string {
    return this.#encoder.encode(document, this.#batch.parts);
  }

  add(kind: RowKind, row: object): void {
    this.#addingState().add(kind, row);
  }

  mark(state: NamedState): void {
    this.#addingState().mark(this.#encoder, state, state.paused ? "paused" : "step");
  }

  stored(): Promise<void> {
    return this.#stateWritten;
  }

  async emit(event: RunEvent): Promise<void> {
    const { events, parts } = this.#batch;
    const encoded = encodeEvent(event, { documents: this.#encoder, parts });
    events.push(encoded);
    this.#characters += encoded.body.length;
    this.#flushSoon();
    const full = events.length >= BUFFER_EVENTS || this.#characters >= BUFFER_CHARACTERS;
    // A batch that is held is written only with the outcome, which comes after this event.
    if (full && !this.#held) await this.#written.promise;
  }

  addReport(report: RunReport): void {
    this.report = { ...this.report, ...report };
    this.#batch.report = toBytes(this.report);
  }

  hold(): void {
    this.#held = true;
  }

  /**
   * Commits what is buffered and `work` in one transaction, and resolves with the last `seq` written. After a write has
   * failed, all later ones do.
   */
  write(work?: Work): Promise<number> {
    return this.#enqueue((lastSeq) => (work || lastSeq === undefined || this.#hasNews ? this.#take(work) : lastSeq));
  }

  /** Writes a state as the run's outcome, and returns its checkpoint's id. */
  async conclude(state: NamedState, kind: CheckpointKind, work: Work): Promise<string> {
    await this.#enqueue(() => {
      this.#batch.mark(this.#encoder, state, kind);
      return this.#take(work);
    });
    return state.checkpointId;
  }

  /** The write that ends or gives up the run. It is made even if an earlier one failed. */
  async writeLast(work: Work): Promise<void> {
    const intact = await this.#last.then(
      () => true,
      () => false,
    );
    // Rows that were held for an outcome make no sense without it.
    if (intact && !(this.#held && this.#batch.hasState)) await this.write().catch(() => {});
    await this.#commit(Object.assign(new Batch(), { report: toBytes(this.report) }), work);
  }

  get #hasNews(): boolean {
    return this.#batch.events.length > 0 || this.#batch.hasState;
  }

  #addingState(): Batch {
    this.attempt.signal.throwIfAborted();
    this.#stateWritten = this.#written.promise;
    this.#flushSoon();
    return this.#batch;
  }

  #flushSoon(): void {
    if (this.#flushing) return;
    this.#flushing = true;
    setImmediate(() =>
      this.#enqueue((lastSeq) => {
        this.#flushing = false;
        return this.#hasNews && !this.#held ? this.#take() : lastSeq;
      }),
    );
  }

  #enqueue<T extends number | undefined>(next: (lastSeq: number | undefined) => T | Promise<T>): Promise<T> {
    const written = this.#last.then(next);
    this.#last = written;
    written.catch((error) => {
      this.#written.reject(error);
      this.attempt.abort(error);
    });
    return written;
  }

  #take(work?: Work): Promise<number> {
    const [batch, written] = [this.#batch, this.#written];
    this.#batch = new Batch();
    this.#written = deferred();
    this.#characters = 0;
    const committed = this.#commit(batch, work);
    committed.then(() => written.resolve(), written.reject);
    return committed;
  }

  async #commit(batch: Batch, work: Work | undefined): Promise<number> {
    const { author } = this;
    const { db, signals, eventLimits } = this.parts;
    const write = ++this.#writes;
    const alone = async (): Promise<number> => {
      const thread = await batch.store(db, author, { write });
      if (!thread) return this.#repeated(db, write);
      if (!isOverLimits(thread, eventLimits)) return thread.lastSeq;
      await db.transaction(async (tx) => (await lockThread(tx, author.threadId)) && evict(tx, author, eventLimits));
      return thread.lastSeq;
    };
    const withWork = async (tx: Transaction): Promise<number> => {
      const thread = await batch.store(tx, author, { write });
      if (!thread) return this.#repeated(tx, write);
      if (isOverLimits(thread, eventLimits)) await evict(tx, author, eventLimits);
      await work?.(tx, thread);
      return thread.lastSeq;
    };
    const send = async (): Promise<number> => {
      db.requireRoom?.("progress");
      return work ? db.transaction(withWork) : alone();
    };
    const lastSeq = await retry(send, { when: isTransient, forMs: Infinity, signal: this.leaseEnded });
    if (batch.events.length > 0) signals.publish(threadTopic(author.threadId));
    return lastSeq;
  }

  /** A write is refused either because it has been applied already, or because the attempt has lost its run. */
  async #repeated(db: Queryable, write: number): Promise<number> {
    const { threadId, runId, attempt } = this.author;
    const thread = await lockThread(db, threadId);
    if (thread?.activeRun === runId && thread.activeAttempt === attempt && thread.activeWrite === write) {
      return thread.lastSeq;
    }
    throw new Fenced("The run has moved on.");
  }
}
