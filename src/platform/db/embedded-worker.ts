// The entry point of the embedded database's thread. It carries out orders one after another.
import { setFlagsFromString } from "node:v8";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../errors.js";
import { deferred } from "../lifecycle/latch.js";
import { type Files, startEngine } from "./embedded-engine.js";
import type { Answer, Order, Refusal } from "./embedded-messages.js";
import { Session } from "./embedded-session.js";

// Not earlier, since V8 takes no cached code for Node's own modules once a flag has changed.
for (const flag of workerData as string[]) setFlagsFromString(flag);

const files = deferred<Files>();
const starting = startEngine(files.promise).then((pglite) => new Session(pglite));
// The answer to "open" reports a failure.
starting.catch(() => {});

async function carryOut(order: Order): Promise<unknown[]> {
  if (order.kind === "open") files.resolve(order);
  const session = await starting;
  if (order.kind === "query") return session.query(order.text, order.values, order.name);
  if (order.kind === "script") return session.script(order.text);
  if (order.kind === "commit") await session.commit();
  if (order.kind === "close") await session.close();
  return [];
}

function toRefusal(error: unknown): Refusal {
  const fields = Object.entries(error ?? {}).filter(([, value]) => typeof value === "string");
  return { ...Object.fromEntries(fields), message: messageOf(error) };
}

function answer(message: Answer): void {
  parentPort?.postMessage(message);
}

let last: Promise<void> = Promise.resolve();

function takeTurn(work: () => Promise<unknown[]>): void {
  last = last
    .then(work)
    .then((rows) => answer({ rows }))
    .catch((error) => answer({ refusal: toRefusal(error) }));
}

parentPort?.on("message", (order: Order) => takeTurn(() => carryOut(order)));
parentPort?.on("messageerror", (error) => takeTurn(() => Promise.reject(error)));
