// After a failover, open connections often stay open and never answer again. A plain deadline cannot tell that from a
// migration or a wait for a lock, so a connection that has gone quiet is given up only if its session is not working.
import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { setImmediate as afterInput, setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { DeadlineMissed } from "../lifecycle/deadline.js";
import { type Activity, announcedPid, endSessions, type SessionId, surveySessions } from "./sessions.js";

/** After this long with no byte in either direction, the server is asked about the statement, and again as often. */
const QUIET_MS = 3000;
/** Time for an answer that was already on its way. */
const IN_FLIGHT_MS = 1000;
/** The kernel takes up to this much of a statement at once, and then sends it unseen, at no less than this rate. */
const SEND_BUFFER_BYTES = 4_000_000;
const SLOWEST_BYTES_PER_MS = 500;
/** How long a statement may stay quiet while the server will not say whether it is working. */
const UNKNOWN_MS = 120_000;
/** Statements that go quiet together share one question. */
const SURVEY_FRESH_MS = 1000;

/** One connection, as its watch sees it. */
export class Line implements SessionId {
  readonly tag: string = `tidemark:${randomBytes(6).toString("hex")}`;
  readonly pid: number | undefined;
  /** The native driver has none, and is not watched. */
  readonly socket: Socket | undefined;
  #unanswered = 0;
  #writtenBefore = 0;

  constructor(
    client: pg.PoolClient,
    /** When it last proved to work. */
    public heardAt: number,
  ) {
    this.pid = announcedPid(client);
    this.socket = (client as Partial<pg.Client>).connection?.stream as Socket | undefined;
  }

  get waits(): boolean {
    return this.#unanswered > 0 && !this.socket?.destroyed;
  }

  /** How long the statement and its answer may still be under way when the server shows no sign of them. */
  get inFlightMs(): number {
    const written = (this.socket?.bytesWritten ?? 0) - this.#writtenBefore;
    return IN_FLIGHT_MS + Math.min(written, SEND_BUFFER_BYTES) / SLOWEST_BYTES_PER_MS;
  }

  /** `statement` must have `tag` near the start of its text. */
  async send<T>(statement: () => Promise<T>): Promise<T> {
    if (this.#unanswered++ === 0) this.#writtenBefore = this.socket?.bytesWritten ?? 0;
    try {
      const answer = await statement();
      this.heardAt = performance.now();
      return answer;
    } finally {
      this.#unanswered--;
    }
  }
}

const watches = new WeakMap<pg.Pool, SilenceWatch>();

/** Closes the silent connections to one database. */
export class SilenceWatch {
  readonly #severing = new AbortController();
  readonly severed: AbortSignal = this.#severing.signal;
  readonly #lines = new Map<pg.PoolClient, Line>();
  /** Connections that have not answered since then have probably gone the way of one that was silent. */
  #doubtBefore = Number.NEGATIVE_INFINITY;
  #survey: { at: number; result: Promise<(id: SessionId) => Activity> } | undefined;
  #lost: Line[] = [];

  private constructor(private readonly config: pg.PoolConfig) {
    setMaxListeners(0, this.severed);
  }

  /** All who use a pool share its watch. So does a pool with a `sibling` for the same database. */
  static of(pool: pg.Pool, sibling: pg.Pool = pool): SilenceWatch {
    const watch = watches.get(pool) ?? watches.get(sibling) ?? new SilenceWatch(pool.options);
    if (!watches.has(pool)) pool.on("connect", (client) => watch.#adopt(client, performance.now()));
    watches.set(pool, watch);
    return watch;
  }

  /** For a client that was just taken from the pool. One that is in doubt has no line, and must be released to be closed. */
  admit(client: pg.PoolClient): Line | undefined {
    const line = this.#lines.get(client) ?? this.#adopt(client, Number.NEGATIVE_INFINITY);
    if (line.heardAt >= this.#doubtBefore) return line;
    // With no error, which would reach the pool's owner, who may not be listening for one.
    this.#giveUp(line);
    return undefined;
  }

  /** Closes every connection for good, whatever it is doing. */
  sever(reason: Error): void {
    this.#severing.abort(reason);
    for (const { socket } of this.#lines.values()) socket?.destroy(reason);
  }

  #adopt(client: pg.PoolClient, heardAt: number): Line {
    const line = new Line(client, heardAt);
    const { socket } = line;
    this.#lines.set(client, line);
    client.once("end", () => this.#lines.delete(client));
    let looking = false;
    // A socket's own timer follows both directions, and a long write too, at no cost for each statement.
    socket?.setTimeout?.(QUIET_MS).on("timeout", async () => {
      // The pool has said goodbye, and got no reply.
      if (socket.writableEnded) socket.destroy();
      if (looking || !line.waits) return;
      looking = true;
      if (await this.#isSilent(line)) {
        this.#doubtBefore = performance.now() - QUIET_MS;
        this.#giveUp(line, new DeadlineMissed("The connection to PostgreSQL went silent, and was closed."));
      }
      looking = false;
      socket.setTimeout(QUIET_MS);
    });
    return line;
  }

  /** Resolves with false as soon as the connection is seen to have answered. */
  async #isSilent(line: Line): Promise<boolean> {
    const read = line.socket?.bytesRead;
    const quietFor = async (ms: number): Promise<boolean> => {
      await sleep(ms, undefined, { ref: false });
      // In a process that was held up, timers fire before what has arrived is read.
      await afterInput();
      return line.waits && line.socket?.bytesRead === read;
    };
    let workedAt = performance.now();
    for (let delay = 0; await quietFor(delay); delay = QUIET_MS) {
      const activity = await this.#activityOf(line);
      if (activity === "working") workedAt = performance.now();
      else if (activity === "not working" || performance.now() - workedAt > UNKNOWN_MS)
        return quietFor(line.inFlightMs);
    }
    return false;
  }

  async #activityOf(line: Line): Promise<Activity> {
    const now = performance.now();
    if (!this.#survey || now - this.#survey.at > SURVEY_FRESH_MS) {
      this.#survey = { at: now, result: surveySessions(this.config) };
    }
    return (await this.#survey.result)(line);
  }

  #giveUp(line: Line, error?: Error): void {
    line.socket?.destroy(error);
    if (this.#lost.push(line) > 1) return;
    // Those that are lost together are ended together. Where that fails, the server's own time-outs remain.
    setTimeout(() => endSessions(this.config, this.#lost.splice(0)).catch(() => {}), 50).unref();
  }
}
