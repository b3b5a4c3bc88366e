import { setImmediate as turn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { createGraphRunStream, type ProtocolEvent, StreamChannel } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { type GraphChunk, transformed } from "./transformers.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc") as () => void;

test("an event that has been read is not kept for the rest of the run", async () => {
  const sent: WeakRef<object>[] = [];
  let kept: number | undefined;
  async function* chunks(): AsyncGenerator<GraphChunk> {
    for (let n = 0; n < 100; n++) {
      const values = { n };
      sent.push(new WeakRef(values));
      yield [[], "values", values];
    }
    await turn();
    collectGarbage();
    kept = sent.filter((values) => values.deref()).length;
  }
  let read = 0;
  for await (const { method } of transformed(chunks())) if (method === "values") read++;
  expect(read).toBe(100);
  expect(kept).toBeLessThan(10);
});

test.each(["ends", "fails"])("a graph that %s has the events that LangGraph's own stream gives", async (ending) => {
  async function* chunks(): AsyncGenerator<GraphChunk> {
    yield [[], "values", { n: 1 }];
    yield [["inner:1"], "values", { n: 2 }];
    yield [["inner:1"], "custom", "hidden"];
    if (ending === "fails") throw new Error("It broke.");
  }
  const counting = () => {
    const counts = StreamChannel.remote<unknown>("counts");
    return {
      init: () => ({ counts, total: Promise.resolve(3) }),
      process: ({ method, params }: ProtocolEvent) => {
        if (method === "values") counts.push(params.data);
        return method !== "custom";
      },
    };
  };
  const all = async (events: AsyncIterable<ProtocolEvent>) => {
    const seen: unknown[] = [];
    try {
      for await (const { method, params } of events) seen.push([method, params.namespace, params.data]);
    } catch (error) {
      seen.push(error);
    }
    return seen;
  };
  const ours = await all(transformed(chunks(), [counting]));
  expect(ours).toContainEqual(["custom:counts", ["inner:1"], { n: 2 }]);
  expect(ours).toEqual(await all(createGraphRunStream(chunks() as never, [counting])));
});
