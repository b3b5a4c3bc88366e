import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, StateGraph } from "@langchain/langgraph";
import { now } from "./reader.js";

const Ticks = Annotation.Root({ events: Annotation<number>, everyMs: Annotation<number>, gate: Annotation<string> });

/** Once the file `gate` exists, writes `events` events that each hold the time at which they were written. */
export const ticks = new StateGraph(Ticks)
  .addNode("tick", async ({ events, everyMs, gate }, { writer }) => {
    while (!existsSync(gate)) await sleep(500);
    const start = now() + Math.random() * everyMs;
    for (let index = 0; index < events; index++) {
      await sleep(Math.max(0, start + index * everyMs - now()));
      writer?.(now());
    }
    // Ending costs far more than an event does, and is kept out of the time in which other runs still write.
    while (existsSync(gate)) await sleep(500);
    return {};
  })
  .addEdge("__start__", "tick")
  .compile();

export const increment = new StateGraph(Annotation.Root({ count: Annotation<number> }))
  .addNode("add", ({ count }) => ({ count: count + 1 }))
  .addEdge("__start__", "add")
  .compile();

export const nap = new StateGraph(Annotation.Root({ ms: Annotation<number> }))
  .addNode("sleep", ({ ms }) => sleep(ms, {}))
  .addEdge("__start__", "sleep")
  .compile();
