import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { type Script, type ScriptedModelOptions, startScriptedModel } from "./scripted-model.js";

const hello = { model: "some-model", messages: [{ role: "user", content: "Hello" }] };

async function start(script: Script, options?: ScriptedModelOptions) {
  const model = await startScriptedModel(script, options);
  onTestFinished(() => model.close());
  const post = (body: unknown, { path = "/v1/messages", ...init }: RequestInit & { path?: string } = {}) =>
    fetch(model.url + path, { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body), ...init });
  async function ask(...args: Parameters<typeof post>) {
    const response = await post(...args);
    return { status: response.status, ...JSON.parse(await response.text()) };
  }
  return { model, post, ask };
}

test("answers a request that does not stream, with ids that never repeat", async () => {
  const reply = { reasoning: "Hm.", text: "Hi", toolCalls: [{ name: "Bash", input: { command: "ls" } }] };
  const { ask } = await start([{ ...reply, usage: { inputTokens: 3, outputTokens: 4 } }, reply, "Done"]);
  const [first, second, third] = [await ask(hello), await ask(hello), await ask(hello)];
  expect(first).toMatchObject({
    model: "some-model",
    stop_reason: "tool_use",
    usage: { input_tokens: 3, output_tokens: 4 },
    content: [{ thinking: "Hm." }, { text: "Hi" }, { type: "tool_use", name: "Bash", input: { command: "ls" } }],
  });
  expect(new Set([first.id, second.id, first.content[2].id, second.content[2].id]).size).toBe(4);
  expect(third).toMatchObject({ stop_reason: "end_turn", content: [{ type: "text", text: "Done" }] });
});

test("streams text and tool input in several deltas, keeping characters whole", async () => {
  const { post } = await start([{ text: "🌊🌊🌊", toolCalls: [{ name: "Write", input: { text: "a\0\nb" } }] }]);
  const stream = await (await post({ ...hello, stream: true })).text();
  const events = [...stream.matchAll(/^data: (.*)$/gm)].map(([, json = ""]) => JSON.parse(json));
  const pieces = (field: string) => events.flatMap((event) => event.delta?.[field] ?? []);
  expect(pieces("text")).toEqual(["🌊", "🌊", "🌊"]);
  expect(pieces("partial_json").length).toBeGreaterThan(1);
  expect(JSON.parse(pieces("partial_json").join(""))).toEqual({ text: "a\0\nb" });
  expect([events[0].type, events.at(-1).type]).toEqual(["message_start", "message_stop"]);
});

test("tells the script where the conversation stands", async () => {
  const { model, ask } = await start(() => "ok");
  const reminder = "<system-reminder>\nNot a prompt.\n</system-reminder>";
  const step = (id: string, result: object) => [
    { role: "assistant", content: [{ type: "tool_use", id, name: "Bash", input: {} }] },
    {
      role: "user",
      content: [
        { type: "tool_result", tool_use_id: id, ...result },
        { type: "text", text: reminder },
      ],
    },
  ];
  const messages = [
    { role: "user", content: `${reminder}\nOne` },
    ...step("a", { content: "old" }),
    { role: "assistant", content: "Done" },
    { role: "user", content: " Two\n" },
    ...step("b", { content: [{ type: "text", text: `out\n${reminder}` }] }),
    ...step("c", { is_error: true }),
    { role: "system", content: "Nor is this." },
  ];
  await ask({ model: "m", messages }, { path: "/v1/messages?beta=true" });
  expect(model.requests[0]).toMatchObject({
    path: "/v1/messages",
    prompts: ["One", " Two\n"],
    prompt: " Two\n",
    step: 2,
    toolResults: [
      { id: "b", content: "out", isError: false },
      { id: "c", content: "", isError: true },
    ],
  });
});

test("counts tokens without using the script", async () => {
  const { model, ask } = await start([]);
  const count = async (system: string) =>
    (await ask({ ...hello, system }, { path: "/v1/messages/count_tokens" })).input_tokens;
  expect((await count("x".repeat(400))) - (await count(""))).toBe(100);
  expect(model.requests).toEqual([]);
});

test("demands its key, in either header", async () => {
  const { ask } = await start(["one", "two"], { apiKey: "right" });
  expect(await ask(hello, { headers: { "x-api-key": "wrong" } })).toMatchObject({
    status: 401,
    error: { type: "authentication_error" },
  });
  expect(await ask(hello, { headers: { "x-api-key": "right" } })).toMatchObject({ content: [{ text: "one" }] });
  expect(await ask(hello, { headers: { authorization: "Bearer right" } })).toMatchObject({ status: 200 });
});

test.each<[string, Script, number, RegExp]>([
  ["asks for an error", [{ error: { status: 529, message: "Busy" } }], 529, /overloaded_error: Busy/],
  ["runs out", [], 400, /ran out of replies.*"Hello"/],
  ["throws", () => Promise.reject(new Error("Oops")), 400, /script threw: Oops/],
  ["returns nothing", (() => {}) as never, 400, /reply is not valid/],
  ["misspells a field", [{ toolcalls: [] } as never], 400, /toolcalls/],
])("a script that %s gives a clear error", async (_name, script, status, message) => {
  const reply = await (await start(script)).ask({ ...hello, stream: true });
  expect(reply.status).toBe(status);
  expect(`${reply.error.type}: ${reply.error.message}`).toMatch(message);
});

test("refuses what the real API would", async () => {
  const { model, ask } = await start(() => "ok");
  const history = (role: string, block: object) => ({
    ...hello,
    messages: [...hello.messages, { role, content: [block] }],
  });
  for (const [body, status, message] of [
    ["{", 400, /not JSON/],
    ["null", 400, /request is not valid/],
    [{ model: "m" }, 400, /messages/],
    [history("assistant", { type: "tool_use", id: "lost" }), 400, /No tool_result follows the tool_use lost/],
    [history("user", { type: "tool_result", tool_use_id: "stray" }), 400, /stray follows no tool_use/],
    [" ".repeat(32 * 2 ** 20 + 1), 413, /32 MiB/],
  ] as const) {
    expect(await ask(body)).toMatchObject({ status, error: { message: expect.stringMatching(message) } });
  }
  expect(await ask(hello, { path: "/v1/other" })).toMatchObject({ status: 404 });
  expect(model.requests).toEqual([]);
});

test("signals a caller that hangs up, and not one that got its reply", async () => {
  const { model, post, ask } = await start(async ({ signal }) => {
    if (model.requests.length > 1) await once(signal, "abort");
    return "ok";
  });
  await ask(hello);
  const caller = new AbortController();
  const waiting = post(hello, { signal: caller.signal });
  const held = await vi.waitUntil(() => model.requests[1], 60_000);
  caller.abort();
  await Promise.all([once(held.signal, "abort"), waiting.catch(() => {})]);
  expect(model.requests.map(({ signal }) => signal.aborted)).toEqual([false, true]);
});

test("closing cuts off a slow stream, and frees the port", async () => {
  const { model, post } = await start([{ text: "Slow", chunkDelayMs: 3_600_000 }]);
  const port = Number(new URL(model.url).port);
  const response = await post({ ...hello, stream: true });
  await expect(startScriptedModel([], { port })).rejects.toThrow(/cannot listen on port/);
  await model.close();
  await expect(response.text()).rejects.toThrow();
  expect((await start([], { port })).model.url).toBe(model.url);
});

test("keeps a bounded record of requests", async () => {
  const { model, ask } = await start(() => "ok");
  for (let index = 0; index <= 1000; index++) await ask({ ...hello, index });
  expect([model.requests.length, model.requests[0]?.body.index]).toEqual([1000, 1]);
  for (const index of [1, 2, 3]) await ask({ ...hello, index, system: "x".repeat(25 * 2 ** 20) });
  expect(model.requests.map(({ body }) => body.index)).toEqual([2, 3]);
});
