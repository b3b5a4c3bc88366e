import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { afterAll, beforeAll, describe, test } from "vitest";
import { type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { PIXEL } from "../support/pixel.js";
import { sandboxFile } from "../support/sandboxes.js";
import { killServers, modelEnvironment, Server } from "../support/server.js";
import { until } from "../support/until.js";
import { APPROVE, coder, gate, graphs, script } from "./agents.js";
import { startLink } from "./clients.js";
import { HOOKS, Page } from "./hooks.js";

const [sdkHook, reactHook] = Object.keys(HOOKS);
/** Every hook with the graph, and the two that users have with the coding agent. */
const CASES = [...Object.keys(HOOKS).map((hook) => [hook, "agent"]), [sdkHook, "coder"], [reactHook, "coder"]];

let server: Server;
let model: ScriptedModel;

beforeAll(async () => {
  model = await startScriptedModel(script);
  const config = { agents: { coder }, graphs: { agent: graphs.agent }, worker: { concurrency: 20 } };
  server = await Server.on("postgres", config, { env: modelEnvironment(model) });
});
afterAll(() => {
  killServers();
  return model.close();
});

describe.each(CASES)("%s with %s", (hook, assistant) => {
  const scenario = test.extend<{ link: Awaited<ReturnType<typeof startLink>>; page: Page }>({
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
    link: async ({}, use) => {
      const link = await startLink(server.url);
      await use(link);
      link.close();
    },
    page: async ({ link }, use) => {
      const page = new Page(hook, link.url, assistant);
      await use(page);
      page.close();
    },
  });
  const runs = (page: Page) => server.client.runs.list(page.threadId);

  scenario.concurrent(
    "shows a tool call and its interrupt, and answers it after a reload",
    async ({ page, expect }) => {
      page.type("ask");
      await page.when(() => page.stream.interrupt && !page.stream.isLoading);
      const { value } = page.stream.interrupt;
      page.reload();
      await page.when(() => page.stream.interrupt && !page.stream.isLoading);
      expect(page.stream.interrupt.value).toEqual(value);
      await page.answer(APPROVE);
      await page.settlesOn("ai: The tool is done.");
      expect(page.lines).toEqual(["human: ask", "ai: ", "tool", "ai: The tool is done."]);
      expect(page.stream.interrupt).toBeUndefined();
      expect(page.stream.messages[1].tool_calls).toMatchObject([{ name: assistant === "coder" ? "Write" : "confirm" }]);
      expect(page.stream.toolCalls.map((call) => call.status ?? call.state)).toEqual([
        expect.stringMatching(/finished|completed/),
      ]);
    },
  );

  scenario.concurrent("outlasts a dropped socket, and then sends a queued message", async ({ page, link, expect }) => {
    const { path, open } = gate();
    page.type(`gate ${path}`);
    await page.when(() =>
      assistant === "coder" ? model.requests.some(({ prompt }) => prompt.includes(path)) : page.lines[1],
    );
    page.type("next", { multitaskStrategy: "enqueue" });
    if (hook.includes("server queue")) await until(async () => (await runs(page)).length === 2);
    link.drop();
    open();
    await until(async () => (await runs(page)).every(({ status }) => status === "success"));
    link.restore();
    await page.settlesOn("ai: Heard you say next.");
    expect(page.lines).toEqual([
      `human: gate ${path}`,
      "ai: Heard you say gate.",
      "human: next",
      "ai: Heard you say next.",
    ]);
  });

  scenario.concurrent("stops a run in the middle of its text", async ({ page, expect }) => {
    page.type(`stall ${gate().path}`);
    await page.when(() => page.lines[1]?.startsWith("ai: Never finished"));
    await page.stream.stop();
    await until(async () => (await runs(page))[0].status === "interrupted");
    await page.when(() => !page.stream.isLoading);
    expect((await server.client.threads.get(page.threadId)).status).toBe("idle");
  });
});

test.concurrent.for([sdkHook, reactHook, Object.keys(HOOKS).at(-1)])(
  "%s shows an image, and a result before its step has ended",
  async (hook, { expect, onTestFinished }) => {
    const page = new Page(hook, server.url, "coder");
    onTestFinished(() => page.close());
    const path = `/tmp/${randomUUID()}`;
    const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } };
    // As an <img> would, with no key.
    const shown = async () => {
      const response = await fetch(page.stream.messages[0].content[1].image_url.url);
      return [response.headers.get("content-type"), Buffer.from(await response.arrayBuffer()).toString("base64")];
    };
    page.type([{ type: "text", text: `pair ${path}` }, image]);
    await page.when(() => page.lines[2] === "tool" && page.stream.messages[1].tool_calls[1]?.args.command);
    expect(await shown()).toEqual(["image/png", PIXEL]);
    rmSync(await until(() => sandboxFile(server, path)));
    await page.settlesOn("ai: Both are done.");
    expect(page.stream.messages.slice(2, 4).map(({ name, status }) => `${name} ${status}`)).toEqual([
      "Read error",
      "Bash success",
    ]);
    page.reload();
    await page.settlesOn("ai: Both are done.");
    expect(page.stream.messages[0].content[1].image_url.url).toMatch(/^http:/);
    expect(await shown()).toEqual(["image/png", PIXEL]);
  },
);

test("every page picks up a run after a reload, and shows its text once after the server is restarted", async ({
  expect,
}) => {
  const { path, open } = gate();
  const pages = CASES.map(([hook, assistant]) => new Page(hook, server.url, assistant));
  const stalled = (page: Page) =>
    page.when(() => page.stream.isLoading && page.lines[1]?.startsWith("ai: Never finished"));
  for (const page of pages) page.type(`stall ${path}`);
  await Promise.all(pages.map(stalled));
  for (const page of pages) page.reload();
  await Promise.all(pages.map(stalled));
  await server.end("SIGKILL");
  open();
  await server.start();
  await Promise.all(pages.map((page) => page.settlesOn("ai: Heard you say stall.")));
  for (const page of pages) page.close();
  expect(pages.map((page) => page.lines)).toEqual(
    pages.map(() => [`human: stall ${path}`, "ai: Heard you say stall."]),
  );
});
