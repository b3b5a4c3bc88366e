import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { WebSocket } from "ws";
import type { z } from "zod";
import type { Command } from "../../client/wire/protocol.js";
import { command, filter, MAX_SUBSCRIPTIONS, reconnection, unsubscription } from "../../client/wire/protocol.js";
import type { ThreadLog } from "../../engine/events/thread-log.js";
import { TidemarkError } from "../../platform/errors.js";
import { deferred } from "../../platform/lifecycle/latch.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { ownerOf, userOf } from "../../platform/principal.js";
import { toFailure } from "../errors.js";
import { check, parseJson } from "../requests.js";
import { cut } from "../server/connection.js";
import { SLICE_BYTES } from "../streams/spool.js";
import type { Caller } from "./caller.js";
import type { Execute } from "./commands.js";
import { CommandError, failure, type Outcome, success } from "./replies.js";
import type { Subscriber, Subscription } from "./subscriptions.js";

const PING_MS = 15_000;
/**
 * A client passes each event to all of its subscriptions that match, even those that it is still making. Those that it
 * makes together must therefore start together, or one would hear of a run's end before its output.
 */
const GATHER_MS = 20;

export interface Protocol {
  execute: Execute;
  subscriber: Subscriber;
  threadLog: ThreadLog;
  log: Log;
}

/** The thread protocol on one WebSocket. Commands are carried out one at a time, in the order that they came. */
export class ProtocolSocket {
  readonly #subscriptions = new Map<string, Subscription>();
  #sender: { stop: AbortController; stopped: Promise<void> } | undefined;
  #commands: Promise<void> = Promise.resolve();
  #waiting = 0;
  #sentSincePing = 0;

  constructor(
    private readonly socket: WebSocket,
    private readonly caller: Caller,
    private readonly protocol: Protocol,
  ) {}

  start(): void {
    const { socket } = this;
    const pings = this.#watchSilence();
    socket.on("message", (data) => this.#receive(data as Buffer));
    // The library has closed the socket with a code that names the fault.
    socket.on("error", () => {});
    socket.once("close", () => {
      clearInterval(pings);
      this.#sender?.stop.abort();
    });
  }

  /** Any byte counts, since a pong waits behind the message that its client is sending. */
  #watchSilence(): NodeJS.Timeout {
    const { socket } = this;
    const { call } = this.caller;
    const connection = call.env.incoming.socket;
    const silenceMs = call.var.limits.stallSeconds * 1000;
    const everyMs = Math.min(PING_MS, silenceMs / 4);
    let [bytesRead, silentMs] = [connection.bytesRead, 0];
    return setInterval(() => {
      // A socket is not read while a command is carried out, so its client cannot be heard.
      silentMs = socket.isPaused || connection.bytesRead > bytesRead ? 0 : silentMs + everyMs;
      bytesRead = connection.bytesRead;
      if (silentMs >= silenceMs) cut(connection);
      else if (socket.bufferedAmount === 0) socket.ping();
    }, everyMs);
  }

  #receive(message: Buffer): void {
    this.#waiting++;
    this.socket.pause();
    this.#commands = this.#commands.then(async () => {
      await this.#send(await this.#answer(message));
      this.#startSending();
      if (--this.#waiting === 0) this.socket.resume();
    });
  }

  async #answer(message: Buffer): Promise<object> {
    let id: number | null = null;
    try {
      const { limits, principal } = this.caller.call.var;
      const asked = check(command, parseJson(message, limits), "body");
      id = asked.id;
      // A collaborator's principal is the thread's owner, whose rate is not theirs to use up.
      limits.rate.spend(ownerOf(userOf(principal)));
      const outcome = await (asked.method.startsWith("subscription.")
        ? this.#change(asked)
        : this.protocol.execute(this.caller, asked));
      return success(id, this.caller.thread.threadId, outcome);
    } catch (error) {
      return failure(id, error, this.protocol.log);
    }
  }

  /** Sending stops first, so that no new event reaches a subscription before its reply and its replay. */
  async #change(asked: Command): Promise<Outcome> {
    const { thread } = this.caller;
    const { execute, subscriber, threadLog } = this.protocol;
    const { method, params } = asked;
    this.#sender?.stop.abort();
    await this.#sender?.stopped;
    this.#sender = undefined;
    const { last: before } = await threadLog.bounds(thread);
    if (method === "subscription.subscribe") {
      if (this.#subscriptions.size >= MAX_SUBSCRIPTIONS) {
        const message = `A WebSocket holds at most ${MAX_SUBSCRIPTIONS} subscriptions. Unsubscribe from one first.`;
        throw new TidemarkError("TooManySubscriptions", "too-many", message);
      }
      const subscription_id = randomUUID();
      const wanted = check(filter, params, "params");
      this.#subscriptions.set(subscription_id, await subscriber.subscribe(thread, wanted, "websocket"));
      return { result: { subscription_id }, before };
    }
    if (method === "subscription.unsubscribe") {
      const { subscription_id } = check(unsubscription, params, "params");
      if (this.#subscriptions.delete(subscription_id)) return { result: {}, before };
      throw new CommandError("no_such_subscription", "This WebSocket has no subscription with that id.");
    }
    if (method !== "subscription.reconnect") return execute(this.caller, asked);
    return { result: { restored: this.#rewind(check(reconnection, params, "params")) }, before };
  }

  /** Subscriptions end with their socket, so only this one's can be taken back to an event. */
  #rewind({ last_event_id, subscriptions: ids }: z.infer<typeof reconnection>): boolean {
    const chosen = (ids ?? [...this.#subscriptions.keys()]).map((id) => this.#subscriptions.get(id));
    if (chosen.length === 0 || !chosen.every((subscription) => subscription !== undefined)) return false;
    if (last_event_id === undefined) return true;
    const [, seq] = /^(?:synth:)?[0-9a-f-]{36}:(\d{1,15})$/.exec(last_event_id) ?? [];
    if (seq === undefined) return false;
    for (const subscription of chosen) subscription.place = { after: Number(seq), fromRun: 0 };
    return true;
  }

  #startSending(): void {
    if (this.#sender || this.socket.readyState !== this.socket.OPEN) return;
    const { subscriber, log } = this.protocol;
    const stop = new AbortController();
    const send = async (): Promise<void> => {
      await sleep(GATHER_MS, undefined, { signal: stop.signal });
      for await (const events of subscriber.events(this.caller, [...this.#subscriptions.values()], stop.signal)) {
        for (const event of events) await this.#send(event);
      }
    };
    const stopped = send().catch((error) => {
      if (stop.signal.aborted) return;
      // Clients read such a code as an HTTP status, and reconnect after a 5xx.
      const { status, body } = toFailure(error, log);
      this.socket.close(4000 + status, body.error);
    });
    this.#sender = { stop, stopped };
  }

  /** While the client is behind, nothing more is read from the log or from the client. */
  async #send(message: object): Promise<void> {
    const written = this.#write(Buffer.from(JSON.stringify(message)));
    if (this.socket.bufferedAmount > SLICE_BYTES) await written;
  }

  /** Pings go between the frames, so that a client is heard from as it reads, however far behind it is. */
  #write(text: Buffer): Promise<void> {
    const { promise, resolve } = deferred<void>();
    for (let at = 0; at < text.length; at += SLICE_BYTES) {
      const frame = text.subarray(at, at + SLICE_BYTES);
      const fin = at + SLICE_BYTES >= text.length;
      this.socket.send(frame, { binary: false, fin }, fin ? () => resolve() : undefined);
      this.#sentSincePing += frame.length;
      if (this.#sentSincePing < SLICE_BYTES) continue;
      this.#sentSincePing = 0;
      this.socket.ping();
    }
    return promise;
  }
}
