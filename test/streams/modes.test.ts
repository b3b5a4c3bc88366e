import type { Client } from "@langchain/langgraph-sdk";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Peer, startPeer } from "../support/peer.js";
import { killServers, Server, say } from "../support/server.js";
import { until } from "../support/until.js";
import { APPROVE, gate, graphs, PROJECT } from "./agents.js";
import { gather } from "./clients.js";

let server: Server;
let peer: Peer;

beforeAll(async () => {
  [server, peer] = await Promise.all([
    Server.on("postgres", { graphs, events: { maxCount: 200 } }),
    startPeer(PROJECT),
  ]);
});
afterAll(() => {
  killServers();
  return peer?.stop();
});

async function stream(client: Client, assistant: string, input: unknown, options: object) {
  const { thread_id } = await client.threads.create();
  const frames = gather(client.runs.stream(thread_id, assistant, { input, ...options }));
  expect(await frames.ended).toBeUndefined();
  return frames.items;
}

const withoutIds = (value: unknown) =>
  JSON.parse(JSON.stringify(value).replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}/g, "<id>"));
const brief = ({ type, content, tool_calls }) => [
  type,
  content,
  tool_calls?.map(({ name, args }) => [name, args]) ?? [],
];
const briefState = ({ messages, ...rest }) => ({ ...rest, messages: messages?.map(brief) });
const briefTask = ({ name, input, result, interrupts }) => [
  name,
  input && briefState(input),
  result && briefState(result),
  interrupts,
];

/** What of each mode's data must be the same here and on the peer. */
const ESSENCE = {
  values: briefState,
  updates: (update) =>
    Object.entries(update).map(([node, values]) => [node, values?.messages ? briefState(values) : values]),
  custom: (payload) => payload,
  lifecycle: (data) => data,
  tasks: briefTask,
  tools: ({ event, name, toolCallId, input }) => [event, name, toolCallId, input],
  checkpoints: ({ values, next, metadata }) => [briefState(values), next, metadata.step, metadata.source],
  debug: ({ type, step, payload }) => [
    type,
    step,
    type === "checkpoint" ? [Object.keys(payload).sort(), payload.checkpoint] : briefTask(payload),
  ],
  "messages-tuple": ([{ type, content, tool_call_chunks }, { langgraph_node, langgraph_step, tags }]) =>
    content || type === "tool"
      ? [type, content, langgraph_node, langgraph_node === "model" && [langgraph_step, tags]]
      : tool_call_chunks?.map(({ args }) => args).join("") || undefined,
  messages: (data) =>
    Array.isArray(data) ? data.at(-1).content || undefined : Object.values(data)[0].metadata.langgraph_node,
  events: ({ event, name, data }) =>
    event === "on_chain_stream"
      ? undefined
      : event === "on_chat_model_stream"
        ? data.chunk.content || undefined
        : [event, name],
};

describe.each([
  ["agent", "tool", false],
  ["nested", "tool", true],
  ["nested", "ask", true],
  ["nested", "tool", false],
])("%s, told to %s, with subgraphs: %s, streams as the peer does in", (assistant, prompt, streamSubgraphs) => {
  test.concurrent.for(Object.keys(ESSENCE))("%s", async (mode, { expect }) => {
    const [ours, theirs] = await Promise.all(
      [server.client, peer.client].map(async (client) => {
        const frames = await stream(client, assistant, say(prompt), { streamMode: mode, streamSubgraphs });
        expect([frames[0].event, frames.at(-1).data.status]).toEqual(["metadata", "success"]);
        // The peer lets some of the newer protocol's checkpoint events into modes that did not ask for them.
        const own = frames.slice(1, -1).filter(({ event }) => event.startsWith(mode.replace("-tuple", "")));
        return withoutIds(
          own.map(({ event, data }) => [event, ESSENCE[mode](data)]).filter(([, data]) => data !== undefined),
        );
      }),
    );
    expect(ours).toEqual(theirs);
  });
});

describe("a join", () => {
  test("with checkpoint_id has what came after that checkpoint, or all of a run that it is not from", async () => {
    const earlier = await server.ended(
      await server.client.runs.create(await server.thread(), "sum", { input: { n: 0 } }),
    );
    const run = await server.ended(await server.client.runs.create(earlier.thread_id, "sum", { input: { n: 10 } }));
    const history = await server.client.threads.getHistory(run.thread_id);
    async function updatesAfter(n: number, lastEventId = "-1") {
      const checkpointId = history.find(({ values }) => values.n === n).checkpoint.checkpoint_id;
      const frames = gather(
        server.client.runs.joinStream(run.thread_id, run.run_id, { checkpointId, lastEventId, streamMode: "updates" }),
      );
      await frames.ended;
      return frames.items.filter(({ event }) => event === "updates");
    }
    expect((await updatesAfter(11)).map(({ data }) => data)).toEqual([{ two: { n: 13 } }]);
    const all = await updatesAfter(1);
    expect(all.map(({ data }) => data)).toEqual([{ one: { n: 11 } }, { two: { n: 13 } }]);
    expect(await updatesAfter(1, all[0].id)).toEqual(all.slice(1));
  });

  test("with namespace has only that conversation, and the run's own events", async () => {
    const run = await server.turn(await server.thread(), "nested", "hello", { streamSubgraphs: true });
    const inner = (await server.frames(run, ["lifecycle"]))[1].data.namespace[0];
    const response = await server.fetch(
      `/threads/${run.thread_id}/runs/${run.run_id}/stream?stream_mode=updates&last_event_id=-1&namespace=${inner}`,
    );
    const text = await response.text();
    expect(text.match(/(?<=^event: ).*/gm)).toEqual(["metadata", `updates|${inner}`, "end"]);
    expect(await (await server.fetch(response.headers.get("location"))).text()).toBe(text);
  });
});

describe("following a thread", () => {
  function follow(thread: string, streamMode?: string | string[], lastEventId?: string) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    return gather(server.client.threads.joinStream(thread, { streamMode, lastEventId, signal: stop.signal }));
  }
  const done = (run) => (frame) => frame.data.status === "run_done" && frame.data.run_id === run.run_id;

  test("in lifecycle mode tells of each run, and of the interrupts that it answers", async () => {
    const asked = await server.turn(await server.thread(), "agent", "ask");
    const { items, find } = follow(asked.thread_id, "lifecycle", "-1");
    const answer = await server.client.runs.create(asked.thread_id, "agent", { command: { resume: APPROVE } });
    await find(done(answer));
    expect(items.map(({ event, data }) => [event, data])).toEqual([
      ["metadata", { run_id: asked.run_id, attempt: 1 }],
      ["metadata", { run_id: asked.run_id, status: "run_done" }],
      ["metadata", { run_id: answer.run_id, attempt: 1 }],
      ["interrupts", { run_id: answer.run_id, answered: [asked.values.__interrupt__[0].id] }],
      ["metadata", { run_id: answer.run_id, status: "run_done" }],
    ]);
  });

  test("gives each run in its own modes, and resumes exactly after any frame", async () => {
    const thread = await server.thread();
    await server.turn(thread, "agent", "throw", { streamMode: "updates" });
    const last = await server.turn(thread, "agent", "hello", { streamMode: ["messages-tuple", "messages"] });
    const modes = ["run_modes", "state_update"];
    const { items, find } = follow(thread, modes, "-1");
    await find(done(last));
    expect([...new Set(items.map(({ event }) => event))]).toEqual([
      "metadata",
      "error",
      "state_update",
      "messages/complete",
      "messages/metadata",
      "messages",
      "messages/partial",
    ]);
    expect(items.at(-2).data.values).toEqual(last.values);
    for (const [index, { id }] of items.slice(0, -1).entries()) {
      const resumed = follow(thread, modes, id);
      await resumed.find(done(last));
      expect(resumed.items).toEqual(items.slice(index + 1));
    }
  });

  test("with no Last-Event-ID has only new events, and ends with its thread", async () => {
    const { path, open } = gate();
    const run = await server.submit(await server.thread(), "agent", `gate ${path}`, { streamMode: "messages-tuple" });
    await server.saw(run, "Heard");
    const response = await server.fetch(`/threads/${run.thread_id}/stream`);
    const body = gather(response.body.pipeThrough(new TextDecoderStream()));
    open();
    await until(() => body.items.join("").includes("run_done"));
    await server.client.threads.delete(run.thread_id);
    await body.ended;
    expect(body.items.join("").match(/(?<="content":").*?(?=")/g)).toEqual([" you", " say", " gate."]);
    expect((await server.fetch(response.headers.get("location"))).status).toBe(404);
  });

  test("in state_update mode tells of a state that a caller wrote", async () => {
    const { thread_id } = await server.client.runs.create(await server.thread(), "sum", { input: { n: 0 } });
    const { items, find } = follow(thread_id, "state_update", "-1");
    await find(Boolean);
    await server.client.threads.updateState(thread_id, { values: { n: 7 }, asNode: "two" });
    await find(({ data }) => data.values.n === 7);
    expect(items.map(({ event, data }) => [event, data.values.n])).toEqual([
      ["state_update", 3],
      ["state_update", 7],
    ]);
  });

  test("announces a gap, and refuses a mode or an id that it does not know", async () => {
    const run = await server.ended(
      await server.client.runs.create(await server.thread(), "flood", { input: { count: 250, size: 1 } }),
    );
    const { items, find } = follow(run.thread_id, "lifecycle", "-1");
    await find(done(run));
    expect(items.map(({ event }) => event)).toEqual(["gap", "metadata"]);
    expect((await follow(run.thread_id, "life").ended).message).toContain("422");
    expect((await follow(run.thread_id, "lifecycle", "9999").ended).message).toContain("Last-Event-ID");
  });
});
