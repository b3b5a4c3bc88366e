import { ReadableStream } from "node:stream/web";
import { expect, test } from "vitest";
import { deferred } from "../../platform/lifecycle/latch.js";
import { TurnSteps } from "./steps.js";

/** Steps whose store reads the files at once, and then waits for `commit`. */
function slowSteps({ first = false } = {}) {
  const commit = deferred<void>();
  const order: string[] = [];
  const { signal } = new AbortController();
  const store = (onRead: () => void): Promise<void> => {
    order.push("store");
    onRead();
    return commit.promise.then(() => void order.push("committed"));
  };
  const marks: unknown[] = [];
  const mark = async (native: unknown): Promise<typeof store> => {
    marks.push(native);
    return store;
  };
  const steps = new TurnSteps(
    { signal, draining: signal, settled: async () => {} },
    { mustStoreFirst: () => first, mark },
  );
  const ask = async (): Promise<Response> => {
    order.push("ask");
    return new Response("reply");
  };
  return { steps, commit, order, marks, ask };
}

test("a request that is sent again waits for the step, and only then costs tokens", async () => {
  const { steps, commit, order, ask } = slowSteps();
  await steps.end(null);
  const replies = [steps.behind(ask), steps.behind(ask)];
  setImmediate(commit.resolve);
  await Promise.all(replies);
  expect(order).toEqual(["ask", "store", "committed", "ask"]);
});

test("no request overtakes a step that must be stored first", async () => {
  const { steps, commit, order, ask } = slowSteps({ first: true });
  setImmediate(commit.resolve);
  await Promise.all([steps.end(null), steps.behind(ask)]);
  expect(order).toEqual(["store", "committed", "ask"]);
});

test("a harness with little patience gets its reply before the commit, and its tools hear how that ends", async () => {
  const { steps, commit, ask } = slowSteps();
  await steps.end(null);
  expect(await (await steps.behind(ask, 1)).text()).toBe("reply");
  commit.reject(new Error("The store is down."));
  await expect(steps.taken()).rejects.toThrow("The store is down.");
});

test("a step that fails drops the reply", async () => {
  const { steps, commit, ask } = slowSteps();
  await steps.end(null);
  setImmediate(commit.reject, new Error("The store is down."));
  await expect(steps.behind(ask)).rejects.toThrow("The store is down.");
});

test("a reply that breaks off while it is held still gives what had come", async () => {
  const { steps, commit } = slowSteps();
  async function* broken(): AsyncGenerator<Uint8Array> {
    yield Buffer.from("half");
    setImmediate(commit.resolve);
    throw new Error("The connection was reset.");
  }
  await steps.end(null);
  const { body } = await steps.behind(async () => new Response(ReadableStream.from(broken())));
  const chunks = (body as ReadableStream<Uint8Array>).values();
  expect(String((await chunks.next()).value)).toBe("half");
  await expect(chunks.next()).rejects.toThrow("reset");
});

test("a turn that ends while its transcript lags still marks the step, and stores it no more", async () => {
  const { steps, order, marks } = slowSteps();
  await steps.end("session", () => new Promise((resolve) => setImmediate(resolve, true)));
  await steps.close();
  await steps.taken();
  expect([marks, order]).toEqual([["session"], []]);
});
