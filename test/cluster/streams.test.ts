import { once } from "node:events";
import { get } from "node:http";
import { describe, test } from "vitest";
import { residentBytes } from "../support/processes.js";
import { until } from "../support/until.js";
import { AGENTS, begin, clusterFor, graphs } from "./scenario.js";

describe.concurrent("a stream", () => {
  test("that is not read holds little of the server's memory, and loses nothing", async (context) => {
    const { expect } = context;
    const [events, size, readers] = [1000, 50_000, 20];
    const { cluster } = await clusterFor(context, graphs("flood"));
    const [, api] = await Promise.all([cluster.add(["--role", "worker"]), cluster.add(["--role", "api"])]);
    const run = await api.client.runs.create(await api.thread(), "flood", { input: { events, size } });
    await api.ended(run);

    const before = residentBytes(api.process.child.pid);
    const url = `${api.url}/threads/${run.thread_id}/runs/${run.run_id}/stream?stream_mode=custom&last_event_id=-1`;
    const stalled = await Promise.all(Array.from({ length: readers }, () => once(get(url), "response")));
    // A reader that keeps up gets through the whole log, so the stalled ones have had time to be sent it too.
    expect(await api.frames(run, ["custom"])).toHaveLength(events + 2);
    expect(residentBytes(api.process.child.pid) - before).toBeLessThan((events * size * readers) / 4);

    const text = Buffer.concat(await stalled[0][0].toArray()).toString();
    expect([...text.matchAll(/^data: "(\d+) /gm)].map(([, index]) => Number(index))).toEqual([...Array(events).keys()]);
    for (const [response] of stalled) response.destroy();
  });

  test("that is idle gets heartbeats", async (context) => {
    const { cluster } = await clusterFor(context, AGENTS);
    const api = await cluster.add(["--role", "api"]);
    const run = await begin(api, "shell");
    const [response] = await once(get(`${api.url}/threads/${run.thread_id}/runs/${run.run_id}/stream`), "response");
    let text = "";
    response.on("data", (chunk) => {
      text += chunk;
    });
    await until(() => text.split("\n\n").length > 3);
    response.destroy();
    context.expect(text).toMatch(/^(: heartbeat\n\n){3,}$/);
  });

  test("is the same for many readers, whatever their modes and cursors", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const api = await cluster.add(["--role", "api"]);
    const run = await begin(api, "shell", "for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.05; done");
    const modes = [["values"], ["messages-tuple"], ["messages"], ["values", "updates"]];
    const live = Array.from({ length: 40 }, (_, index) => api.frames(run, modes[index % modes.length]));
    await cluster.add(["--role", "worker"]);
    await api.ended(run);
    for (const [index, frames] of live.entries()) {
      const mode = modes[index % modes.length];
      const [first, ...rest] = await frames;
      expect(rest.length).toBeGreaterThan(2);
      expect(await api.frames(run, mode, first.id)).toEqual(rest);
    }
  });
});
