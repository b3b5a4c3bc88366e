import { setMaxListeners } from "node:events";
import { type Database, isTransient, type Transaction } from "../../platform/db/database.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { messageOf, TidemarkError } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import type { Principal } from "../../platform/principal.js";
import { VERSION } from "../../platform/version.js";
import { actAs } from "../access/own-calls.js";
import { KEY_REMOVED } from "../access/revocations.js";
import { refuseRevoked } from "../access/revoked-users.js";
import { findRun, type Run } from "../runs/rows.js";
import { outcomeCheckpoint } from "../runs/runs.js";
import type { ThreadStates } from "../threads/states.js";
import { addCall, type Call, postponeCall, removeCall, takeCalls } from "./calls.js";
import type { Destinations } from "./destinations.js";
import { type GivenUpCall, GivenUpCalls, giveUpCall } from "./given-up.js";
import type { WebhookSettings } from "./settings.js";
import type { Signing } from "./signing.js";

const CONCURRENCY = 16;
const POLL_MS = 1000;
const EXPIRY_MS = 3_600_000;
/** How much longer than a try's time limit another replica waits before it takes the call. */
const LEASE_MARGIN_SECONDS = 5;

export interface WebhookParts {
  db: Database;
  states: ThreadStates;
  destinations: Destinations;
  signing: Signing;
  settings: WebhookSettings;
  /** How the API shows a run. */
  describe(run: Run, viewer: Principal): object;
  log: Log;
}

interface Failure {
  reason: string;
  /** Trying again would give the same. */
  final: boolean;
}

/** Tells a run's webhook that it has ended: at least once, or else the call is kept among those given up. */
export class Webhooks {
  readonly givenUp: GivenUpCalls;
  readonly signing: Signing;
  readonly #loop: Loop;
  readonly #expiry: Loop;
  readonly #sending = new Set<Promise<void>>();

  constructor(private readonly parts: WebhookParts) {
    this.#loop = new Loop("webhooks", POLL_MS, parts.log, (signal) => this.#takeDue(signal));
    this.signing = parts.signing;
    this.givenUp = new GivenUpCalls(parts.db, parts.settings.keepDays);
    this.#expiry = new Loop("expire webhooks", EXPIRY_MS, parts.log, () => this.givenUp.deleteExpired());
  }

  /** Refuses an address before its run is accepted. */
  async check(address: string): Promise<void> {
    if (this.parts.settings.enabled) return this.parts.destinations.check(address);
    throw new TidemarkError("InvalidWebhook", "invalid", "webhook: they are turned off on this server.");
  }

  /** For `RunTransitions.onEnd`, so that the call is owed exactly if the run's end commits. */
  async record(tx: Transaction, run: Run): Promise<void> {
    const { webhook: address, user } = run.request;
    if (!address || !this.parts.settings.enabled) return;
    const ended = await findRun(tx, run.run_id);
    const payload = {
      ...this.parts.describe(ended ?? run, { owner: run.owner, user }),
      status: ended?.status ?? "rollback",
      error: ended?.error?.message,
      run_started_at: run.started_at,
      run_ended_at: ended?.ended_at ?? new Date(),
    };
    // Whoever has lost their key must not learn what the thread has come to hold since.
    const checkpointId = ended && ended.cancel_reason !== KEY_REMOVED ? outcomeCheckpoint(ended) : null;
    await addCall(tx, run, { address, user, payload, checkpointId });
    tx.afterCommit(() => this.#loop.wake());
  }

  /** Has a call that was given up sent again, to the same address and with the same body. */
  async resend(principal: Principal, runId: string): Promise<GivenUpCall> {
    const call = await this.givenUp.get(principal, runId);
    await this.check(call.webhook);
    await this.givenUp.reopen(call);
    this.#loop.wake();
    return { ...call, status: "sending" };
  }

  start(): void {
    this.#expiry.start();
    this.#loop.start();
  }

  /** Calls in progress are cut off, and left for the next replica. */
  async stop(): Promise<void> {
    await Promise.all([this.#loop.stop(), this.#expiry.stop()]);
    await Promise.all(this.#sending);
  }

  /** It does not wait for the calls, so a slow receiver holds up no other. */
  async #takeDue(stopping: AbortSignal): Promise<void> {
    const { db, settings, log } = this.parts;
    const free = CONCURRENCY - this.#sending.size;
    if (free === 0) return;
    setMaxListeners(CONCURRENCY + 1, stopping);
    for (const call of await takeCalls(db, free, settings.timeoutSeconds + LEASE_MARGIN_SECONDS)) {
      const sending = this.#settle(call, stopping)
        .catch((error) =>
          log.warn(
            { thread_id: call.thread_id, run_id: call.run_id },
            `A webhook will be called again: ${messageOf(error)}`,
          ),
        )
        .finally(() => {
          this.#sending.delete(sending);
          this.#loop.wake();
        });
      this.#sending.add(sending);
    }
  }

  async #settle(call: Call, stopping: AbortSignal): Promise<void> {
    const { db, settings, log } = this.parts;
    const { thread_id, run_id, tries } = call;
    const exhausted = tries > settings.retrySeconds.length + 1;
    const failure = exhausted ? { reason: "The last try was cut off.", final: true } : await this.#try(call, stopping);
    if (!failure) return removeCall(db, call);
    if (stopping.aborted && !failure.final) return postponeCall(db, call, 0, tries - 1);
    const delay = failure.final ? undefined : settings.retrySeconds[tries - 1];
    // The address stays out of the log, since its path or query often is the receiver's secret.
    log.warn(
      { thread_id, run_id, tries },
      `A webhook ${delay === undefined ? "was given up" : "failed"}. ${failure.reason}`,
    );
    if (delay !== undefined) return postponeCall(db, call, delay);
    // Values that are damaged are what the call failed for, and it is listed with that reason.
    const values = await this.#values(call).catch((error) => (isTransient(error) ? Promise.reject(error) : undefined));
    return giveUpCall(db, call, failure.reason, values);
  }

  async #try(call: Call, stopping: AbortSignal): Promise<Failure | undefined> {
    const { db, destinations, settings } = this.parts;
    const cutOff = new AbortController();
    const abort = (): void => cutOff.abort();
    const timer = setTimeout(abort, settings.timeoutSeconds * 1000);
    stopping.addEventListener("abort", abort);
    try {
      stopping.throwIfAborted();
      await refuseRevoked(db, call.user);
      const body = JSON.stringify({ ...call.payload, values: await this.#values(call), webhook_sent_at: new Date() });
      const headers = {
        "content-type": "application/json",
        "user-agent": `tidemark/${VERSION}`,
        ...(await this.signing.headers(call.user?.identity ?? call.owner, call.run_id, body)),
      };
      const message = { headers, body, signal: cutOff.signal };
      // The receiver may be a route of `http.app`.
      const status = await actAs(call.user, () => destinations.post(call.address, message));
      if (status >= 200 && status < 300) return undefined;
      return { reason: `It answered ${status}.`, final: status < 500 && status !== 408 && status !== 429 };
    } catch (error) {
      const reason = cutOff.signal.aborted ? `It gave no answer in ${settings.timeoutSeconds} s.` : messageOf(error);
      return { reason, final: error instanceof TidemarkError && ["forbidden", "invalid"].includes(error.kind) };
    } finally {
      clearTimeout(timer);
      stopping.removeEventListener("abort", abort);
    }
  }

  /** There are none once the thread has been deleted. */
  async #values(call: Call): Promise<unknown> {
    if (call.run_values) return fromBytes(call.run_values);
    if (!call.checkpointId) return undefined;
    try {
      return (await this.parts.states.at(call, call.checkpointId)).values;
    } catch (error) {
      if (error instanceof TidemarkError && error.kind === "not-found") return undefined;
      throw error;
    }
  }
}
