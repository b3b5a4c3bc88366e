import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Cluster } from "../cluster/cluster.js";
import { type Server, say } from "../support/server.js";
import { until } from "../support/until.js";
import { APPROVE, gate, graphs } from "./agents.js";
import {
  gather,
  isEnd,
  RECONNECT_AT_ONCE,
  runOf,
  SDKS,
  send,
  startLink,
  subscribe,
  webSocketFactory,
} from "./clients.js";

const ALL = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"];

/** `server` does all the work, so whatever `api` streams has come through the database. */
let server: Server;
let api: Server;

beforeAll(async () => {
  const cluster = await Cluster.create({ graphs, events: { maxCount: 100 } });
  [server, api] = await Promise.all([cluster.add(), cluster.add(["--role", "api"])]);
});

async function start(thread: string, assistant_id: string, input: unknown, params = {}) {
  const { result, meta } = await send(api, thread, "run.start", { assistant_id, input, ...params });
  return { thread_id: thread, run_id: result.run_id, before: meta.applied_through_seq };
}

/** Everything up to the first end of a run. */
async function replay(from: Server, thread: string, filter: object = {}) {
  const { items, find } = await subscribe(from, thread, { channels: ALL, ...filter });
  return items.slice(0, items.indexOf(await find(isEnd)) + 1);
}

describe.each([
  ["1.17", "sse"],
  ["1.17", "websocket"],
  ["1.11", "sse"],
  ["1.11", "websocket"],
])("SDK %s over %s", (version, transport) => {
  function open(thread: string, assistantId: string, apiUrl = api.url) {
    const options = { assistantId, transport, webSocketFactory, ...RECONNECT_AT_ONCE };
    const handle = new SDKS[version]({ apiUrl, apiKey: null }).threads.stream(thread, options);
    onTestFinished(() => handle.close());
    return handle;
  }

  test("streams text and tool calls on a thread that it makes", async () => {
    const handle = open(randomUUID(), "agent");
    const [messages, calls] = [gather(handle.messages), gather(handle.toolCalls)];
    await handle.run.start({ input: say("tool") });
    expect((await handle.output).messages.map((message) => message.text)).toEqual([
      "tool",
      "",
      "4",
      "The tool is done.",
    ]);
    expect(await Promise.all(messages.items.map((message) => message.text))).toEqual(["", "The tool is done."]);
    expect(calls.items[0]).toMatchObject({ name: "double", input: { n: 2 } });
    expect(String(await calls.items[0].output)).toBe("4");
  });

  test("gives each new handle its own run's output", async () => {
    const thread = randomUUID();
    for (const n of [0, 100, 200]) {
      const handle = open(thread, "sum");
      await handle.run.start({ input: { n } });
      expect(await handle.output).toEqual({ n: n + 3 });
    }
  });

  test("gives a subscription made before run.start nothing of the earlier run", async () => {
    const thread = randomUUID();
    const earlier = open(thread, "sum");
    await earlier.run.start({ input: { n: 0 } });
    await earlier.output;
    const handle = open(thread, "sum");
    const events = gather(await handle.subscribe(["values", "lifecycle"]));
    const { run_id } = await handle.run.start({ input: { n: 100 } });
    await events.find(isEnd);
    expect(new Set(events.items.map(runOf))).toEqual(new Set([run_id]));
  });

  test("finds an interrupt from another process, and answers it", async () => {
    const run = await server.turn(await server.thread(), "agent", "ask");
    const reopened = open(run.thread_id, "agent");
    await reopened.subscribe(["input"]);
    const { interruptId, payload } = await until(() => reopened.interrupts[0]);
    expect(payload).toEqual({ question: "Go on?" });
    const handle = open(run.thread_id, "agent");
    await handle.input.respond({ namespace: [], interrupt_id: interruptId, response: APPROVE });
    expect((await handle.output).messages.slice(-2).map(({ text }) => text)).toEqual(["approve", "The tool is done."]);
  });

  test("gets the end of its run after a drop that spans two runs, and no event twice", async () => {
    const link = await startLink(api.url);
    onTestFinished(link.close);
    const [thread, { path, open: release }] = [randomUUID(), gate()];
    const handle = open(thread, "agent", link.url);
    const events = [];
    handle.onEvent((event) => events.push(event));
    const messages = gather(handle.messages);
    const { run_id } = await handle.run.start({ input: say(`gate ${path}`) });
    await until(() => JSON.stringify(events).includes("Heard"));
    link.drop();
    const second = await server.submit(thread, "agent", "next");
    release();
    await server.ended(second);
    link.restore();
    await until(() => events.filter(isEnd).length === 2);
    expect(events.filter(isEnd).map(runOf)).toEqual([run_id, second.run_id]);
    expect(await messages.items[0].text).toBe("Heard you say gate.");
  });
});

describe("a subscription", () => {
  test("may come before its thread, and stays open across runs made in any way", async () => {
    const thread = randomUUID();
    const { items, find } = await subscribe(api, thread, { channels: ALL });
    const first = await start(thread, "sum", { n: 0 });
    await find(isEnd);
    const rest = await server.client.runs.create(thread, "sum", { input: { n: 10 } });
    const { seq } = await find((event) => isEnd(event) && runOf(event) === rest.run_id);
    const last = await start(thread, "sum", { n: 20 });
    await find((event) => isEnd(event) && runOf(event) === last.run_id);
    expect([first.before, last.before]).toEqual([0, seq]);
    expect(items.map((event) => event.seq)).toEqual(items.map((_, index) => index + 1));
    expect(items[0]).toMatchObject({
      event_id: `synth:${first.run_id}:1`,
      params: { namespace: [], data: { event: "running", graph_name: "sum" } },
    });
  });

  test("replays the latest run alike on every replica, and honours since", async () => {
    const thread = await server.thread();
    const [first, latest] = [await server.turn(thread, "agent", "one"), await server.turn(thread, "agent", "tool")];
    const [here, there] = await Promise.all([replay(server, thread), replay(api, thread)]);
    expect(here).toEqual(there);
    expect(new Set(here.map(runOf))).toEqual(new Set([latest.run_id]));
    expect(new Set(here.map((event) => event.method))).toEqual(
      new Set(ALL.filter((name) => !/input|custom/.test(name))),
    );
    expect(await replay(api, thread, { since: here[5].seq })).toEqual(here.slice(6));
    expect(runOf((await replay(api, thread, { since: 0 }))[0])).toBe(first.run_id);
  });

  test("filters by channel, name, namespace and depth", async () => {
    const { thread_id } = await server.turn(await server.thread(), "nested", "hello");
    const all = await replay(api, thread_id, { since: 0 });
    async function expectOnly(filter: object, test: (event) => boolean) {
      const { items } = await subscribe(api, thread_id, { channels: ALL, since: 0, ...filter });
      const wanted = all.filter(test);
      expect(wanted.length).toBeGreaterThan(0);
      await until(() => items.some((event) => event.seq >= wanted.at(-1).seq));
      expect(items).toEqual(wanted);
    }
    const depth = (event) => event.params.namespace.length;
    const inner = all.find((event) => depth(event) === 2).params.namespace[0];
    await expectOnly({ namespaces: [[]], depth: 0 }, (event) => depth(event) === 0);
    await expectOnly({ namespaces: [["inner"]] }, (event) => event.params.namespace[0] === inner);
    await expectOnly({ namespaces: [[inner]], depth: 0 }, (event) => event.params.namespace.join() === inner);
    await expectOnly(
      { channels: ["messages"], namespaces: [["inner", "model"]] },
      ({ method }) => method === "messages",
    );
    await expectOnly({ channels: ["custom:progress"] }, ({ params }) => params.data.name === "progress");
    await expectOnly({ channels: ["custom"] }, ({ method }) => method === "custom");
  });

  test("carries what a graph's own stream transformer makes", async () => {
    const run = await server.ended(await start(randomUUID(), "sum", { n: 1 }));
    const events = await replay(api, run.thread_id, { channels: ["custom:totals", "lifecycle"] });
    expect(events.filter(({ method }) => method === "custom").map(({ params }) => params.data.payload)).toEqual([
      1, 2, 4,
    ]);
  });

  test("made by the caller of a queued run.start has nothing of the run ahead", async () => {
    const { path, open } = gate();
    const ahead = await server.submit(await server.thread(), "agent", `gate ${path}`);
    await server.saw(ahead, "Heard");
    const own = await start(ahead.thread_id, "agent", say("mine"));
    const { items, find } = await subscribe(api, ahead.thread_id, { channels: ALL });
    open();
    await find(isEnd);
    expect(new Set(items.map(runOf))).toEqual(new Set([own.run_id]));
  });

  test("hears of a rollback, and takes no cancelled queued run for the end of the active one", async () => {
    const active = await server.submit(await server.thread(), "agent", `gate ${gate().path}`);
    const { thread_id } = active;
    const queued = await server.submit(thread_id, "agent", "never");
    const { items, find } = await subscribe(api, thread_id, { channels: ["lifecycle", "messages"] });
    await find(({ method }) => method === "messages");
    await server.client.runs.cancel(thread_id, queued.run_id, true);
    const next = await start(thread_id, "agent", say("instead"), { multitaskStrategy: "rollback" });
    await until(() => items.filter(isEnd).length === 2);
    expect(items.filter(isEnd).map((event) => [runOf(event), event.params.data.event])).toEqual([
      [active.run_id, "interrupted"],
      [next.run_id, "completed"],
    ]);
  });

  test("says so when the start of a run is no longer kept", async () => {
    const run = await server.ended(await start(randomUUID(), "flood", { count: 150, size: 1 }));
    const [first, ...rest] = await replay(api, run.thread_id);
    expect(first.params.data).toMatchObject({ event: "running", evicted_through: rest[0].seq - 1 });
    expect(rest.findLast(({ method }) => method === "custom").params.data.payload.n).toBe(149);
  });

  test("tells why a run failed", async () => {
    const run = await start(randomUUID(), "agent", say("throw"));
    expect((await replay(api, run.thread_id)).at(-1).params.data).toMatchObject({
      event: "failed",
      error: "The model broke.",
    });
  });

  test("outlives its thread, and serves a new one of that id", async () => {
    const thread = randomUUID();
    const { items, find } = await subscribe(api, thread, { channels: ["lifecycle"] });
    await start(thread, "sum", { n: 0 });
    await find(isEnd);
    await server.client.threads.delete(thread);
    const { run_id } = await start(thread, "sum", { n: 0 });
    await find((event) => isEnd(event) && runOf(event) === run_id);
    expect(items.map(({ params }) => params.data.event)).toEqual(["running", "completed", "running", "completed"]);
  });
});

describe("commands", () => {
  async function pause(assistant: string, input: unknown) {
    const thread = randomUUID();
    const events = await subscribe(api, thread, { channels: ["input", "lifecycle", "values", "updates"] });
    await start(thread, assistant, input);
    await events.find(isEnd);
    const asked = events.items.filter(({ method }) => method === "input.requested").map(({ params }) => params.data);
    return { thread, events, asked };
  }
  const finish = async (thread_id: string, reply) =>
    (await server.ended({ thread_id, run_id: reply.result.run_id })).values;

  test("input.respond answers several interrupts with an update, and tells other viewers", async () => {
    const { thread, events, asked } = await pause("pair", { note: "old" });
    expect(JSON.stringify(events.items)).not.toContain("__interrupt__");
    const vague = await send(api, thread, "run.start", { assistant_id: "pair", input: "yes" });
    expect(vague).toMatchObject({ error: "invalid_argument", message: expect.stringContaining("2 interrupts") });
    const responses = asked.map(({ interrupt_id, payload }) => ({
      namespace: [],
      interrupt_id,
      response: `${payload}!`,
    }));
    const reply = await send(api, thread, "input.respond", { responses, update: { note: "new" } });
    expect(await finish(thread, reply)).toEqual({ left: "left?!", right: "right?!", note: "new" });
    const { params, seq } = await events.find(({ method }) => method === "input.answered");
    expect(params.data.interrupt_ids.toSorted()).toEqual(asked.map(({ interrupt_id }) => interrupt_id).toSorted());
    expect(seq).toBeGreaterThan(reply.meta.applied_through_seq);
    expect(await send(api, thread, "input.respond", responses[0])).toMatchObject({ error: "no_such_interrupt" });
  });

  test("input.respond with strict_resume fails the run, and names what is pending", async () => {
    const { thread, events, asked } = await pause("agent", say("ask"));
    const interrupt_id = "0".repeat(32);
    await send(api, thread, "input.respond", { interrupt_id, response: APPROVE, strict_resume: true });
    const { params } = await events.find(({ params }) => params.data.event === "failed");
    expect(params.data).toMatchObject({ interrupt_ids: [interrupt_id], pending_ids: [asked[0].interrupt_id] });
  });

  test("run.start on a paused graph is the answer", async () => {
    const { thread } = await pause("agent", say("ask"));
    const { values } = await server.ended(await start(thread, "agent", APPROVE));
    expect(values.messages[2].content).toBe("approve");
  });

  test("input.inject queues a message", async () => {
    const { thread_id } = await start(randomUUID(), "agent", say("first"));
    const reply = await send(api, thread_id, "input.inject", {
      namespace: [],
      message: { role: "user", content: "more" },
    });
    const { messages } = await finish(thread_id, reply);
    expect(messages.map(({ content }) => content[0].text ?? content)).toEqual([
      "first",
      "Heard you say first.",
      "more",
      "Heard you say more.",
    ]);
  });

  test("state.get, state.listCheckpoints and state.fork use the ids that the stream gives", async () => {
    const { thread, events } = await pause("sum", { n: 0, other: "kept" });
    const streamed = (await replay(api, thread, { since: 0 })).filter(({ method }) => method === "checkpoints");
    const ids = streamed.map(({ params }) => params.data.id);
    expect((await send(api, thread, "state.get", { namespace: [], keys: ["n"] })).result).toEqual({
      values: { n: 3 },
      checkpoint: { id: ids[2], ns: "" },
    });
    const { checkpoints } = (await send(api, thread, "state.listCheckpoints", { limit: 2, before: ids[2] })).result;
    expect(checkpoints).toMatchObject([
      { id: ids[1], step: 1, timestamp: expect.any(String) },
      { id: ids[0], step: 0 },
    ]);
    const forked = await send(api, thread, "state.fork", { checkpoint_id: ids[1], input: { n: 10 } });
    expect(forked.result.thread_id).toBe(thread);
    expect(await finish(thread, forked)).toEqual({ n: 13, other: "kept" });
    await events.find((event) => isEnd(event) && runOf(event) === forked.result.run_id);
    const config = { configurable: { checkpoint_id: ids[1] } };
    expect((await server.ended(await start(thread, "sum", null, { config }))).values.n).toBe(3);
    expect(await send(api, thread, "state.fork", { checkpoint_id: randomUUID() })).toMatchObject({
      error: "no_such_checkpoint",
    });
  });

  test("agent.getTree and state.get reach into subgraphs", async () => {
    const { thread } = await pause("nested", say("ask"));
    const { tree } = (await send(api, thread, "agent.getTree")).result;
    expect(tree).toMatchObject({ namespace: [], status: "interrupted", graph_name: "nested" });
    const { namespace, children } = tree.children.find((child) => child.graph_name === "inner");
    expect(children.map((child) => child.graph_name)).toEqual(["model", "tools"]);
    const { values, checkpoint } = (await send(api, thread, "state.get", { namespace })).result;
    expect([values.messages.length, checkpoint.ns]).toEqual([2, namespace[0]]);
    expect(await send(api, thread, "state.get", { namespace: ["none"] })).toMatchObject({ error: "no_such_namespace" });
  });

  test.each([
    ["run.begin", {}, "unknown_command", "run.start"],
    ["run.start", { input: {} }, "invalid_argument", "assistant_id"],
    ["run.start", { assistant_id: "nobody" }, "invalid_argument", "nobody"],
    ["input.respond", { responses: [] }, "invalid_argument", "responses"],
    ["input.inject", { namespace: ["a"], message: { role: "user", content: "" } }, "not_supported", "root"],
    ["agent.getTree", {}, "no_such_run", "thread"],
    ["subscription.subscribe", { channels: ["values"] }, "not_supported", "WebSocket"],
  ])("%s with %j is refused as %s", async (method, params, error, cause) => {
    const reply = await send(api, randomUUID(), method, params);
    expect(reply).toMatchObject({ type: "error", id: 1, error, message: expect.stringContaining(cause) });
  });

  test.each([
    [`${randomUUID()}/commands`, { method: "run.start" }, "id"],
    [`${randomUUID()}/stream/events`, { channels: ["value"] }, "must be one of"],
    [`${randomUUID()}/stream/events`, { channels: ["values"], since: -1 }, "since"],
    ["mine/stream/events", { channels: ["values"] }, "UUID"],
  ])("a request that is no command or subscription gets a 422 (%#)", async (path, json, cause) => {
    const response = await api.fetch(`/threads/${path}`, { json });
    expect([response.status, (await response.json()).message]).toEqual([422, expect.stringContaining(cause)]);
  });
});
