import { isTransient, type Transaction } from "../db/database.js";
import { DocumentWriter, type NewParts, saveParts } from "../db/documents.js";
import { toBytes } from "../db/lossless.js";
import { type Appender, type EncodedEvent, encodeEvent } from "../events/append.js";
import type { RunEvent } from "../events/event.js";
import { retry } from "../lifecycle/retry.js";
import { type LockedThread, lockThread } from "../threads/lock.js";
import type { RunReport } from "./executor.js";
import type { Ledger } from "./ledger.js";
import { LEASE_SECONDS } from "./queue.js";

/** The attempt no longer owns its run, or cannot prove that it does. It must stop and write nothing more. */
export class Fenced extends Error {
  override name = "Fenced";
}

/** An executor that emits faster than the database stores waits once this much is buffered. */
const BUFFER_EVENTS = 500;
const BUFFER_CHARACTERS = 1024 * 1024;

type Work = (tx: Transaction, thread: LockedThread) => Promise<void>;

/**
 * All the writes of one attempt, in order. Events that arrive during a write go together in the next. Each write is
 * numbered, so one whose commit was not acknowledged can be sent again and is still applied once.
 */
export class FencedWriter {
  #documents = new DocumentWriter();
  #parts: NewParts = new Map();
  #events: EncodedEvent[] = [];
  #characters = 0;
  #reportChanged = false;
  #writes = 0;
  #last: Promise<number | undefined> = Promise.resolve(undefined);
  #queuedFlush: Promise<number> | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly attempt: Appender,
    private report: RunReport,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Names parts that are already stored, so that they are not sent again. */
  knows(digests: Iterable<string>): void {
    this.#documents = new DocumentWriter(digests);
  }

  /** Returns a document's root. Its parts go with the next write. */
  encode(document: unknown): string {
    return this.#documents.encode(document, this.#parts);
  }

  async emit(event: RunEvent): Promise<void> {
    const encoded = encodeEvent(event, { documents: this.#documents, parts: this.#parts });
    this.#events.push(encoded);
    this.#characters += encoded.body.length;
    const flushed = this.flush();
    if (this.#events.length >= BUFFER_EVENTS || this.#characters >= BUFFER_CHARACTERS) await flushed;
  }

  addReport({ usage = {}, ...rest }: RunReport): void {
    const total = { ...this.report.usage };
    for (const [name, amount] of Object.entries(usage)) total[name] = (total[name] ?? 0) + amount;
    this.report = { ...this.report, ...rest, usage: total };
    this.#reportChanged = true;
  }

  /** Resolves, with the last `seq` written, once everything emitted so far is committed. */
  flush(): Promise<number> {
    this.#queuedFlush ??= this.write();
    return this.#queuedFlush;
  }

  /** Commits what is buffered and `work` in one transaction. After a write has failed, all later ones do. */
  write(work?: Work): Promise<number> {
    const written = this.#last.then((lastSeq) => {
      if (!work) this.#queuedFlush = undefined;
      if (!work && this.#events.length === 0 && lastSeq !== undefined) return lastSeq;
      const [events, parts] = [this.#events, this.#parts];
      this.#events = [];
      this.#parts = new Map();
      this.#characters = 0;
      return this.#commit(events, parts, work);
    });
    this.#last = written;
    written.catch(this.onFailure);
    return written;
  }

  /** The write that ends or gives up the run. It is made even if an earlier one failed. */
  async writeLast(work: Work): Promise<void> {
    await this.#last.catch(() => {});
    await this.#commit([], new Map(), work);
  }

  async #commit(events: EncodedEvent[], parts: NewParts, work: Work | undefined): Promise<number> {
    const { ledger } = this;
    const { threadId, runId, attempt } = this.attempt;
    const number = ++this.#writes;
    const report = this.#reportChanged ? toBytes(this.report) : null;
    this.#reportChanged = false;
    const apply = async (tx: Transaction): Promise<number> => {
      const thread = await lockThread(tx, threadId);
      if (thread?.activeRun !== runId || thread.activeAttempt !== attempt) throw new Fenced("The run has moved on.");
      if (thread.activeWrite === number) return thread.lastSeq;
      await tx.query(
        `WITH run AS (UPDATE tidemark.runs SET report = $4 WHERE run_id = $3 AND $4::bytea IS NOT NULL)
         UPDATE tidemark.threads SET active_write = $2 WHERE thread_id = $1`,
        [threadId, number, runId, report],
      );
      await saveParts(tx, threadId, parts);
      if (events.length > 0) thread.lastSeq = await ledger.append(tx, this.attempt, events);
      await work?.(tx, thread);
      return thread.lastSeq;
    };
    const onlyEvents = !work && !report && events.length > 0;
    const send = async (): Promise<number> =>
      (onlyEvents ? await ledger.appendAtOnce(this.attempt, { number, events, parts }) : undefined) ??
      ledger.db.transaction(apply);
    try {
      return await retry(send, { when: isTransient, forMs: LEASE_SECONDS * 1000 });
    } catch (error) {
      throw isTransient(error) ? new Fenced("The database was out of reach for longer than the lease.") : error;
    }
  }
}
