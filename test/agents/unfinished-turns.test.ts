import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { deferred } from "../../src/platform/lifecycle/latch.js";
import { APPROVE, answer, interruptOf } from "../support/approvals.js";
import { repositoryWith } from "../support/git.js";
import { agentsFor, CLAUDE, CODEX_MODES, TestModel } from "../support/harnesses.js";
import { sandboxHas } from "../support/sandboxes.js";
import { bash, GRAPHS, type RunId, Server, sharedStorage } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";
import { until } from "../support/until.js";

const HARNESSES = [CLAUDE, CODEX_MODES[0]];
const COLD = { config: { configurable: { cold: true } } };
const model = new TestModel();
let server: Server;

beforeAll(async () => {
  const agents = {
    ...agentsFor(HARNESSES, { plain: {}, guarded: { requireApproval: true } }),
    shell: { type: "command" },
    hasty: { type: "command", timeoutSeconds: 3 },
    cloner: { type: "command", repository: { url: repositoryWith("echo one > a; echo one > b").url } },
    fussy: { type: "command", sandbox: { setup: "echo set up >> log" } },
  };
  const config = { agents, company: { model: { maxRetries: 0 } } };
  server = await Server.on("postgres", config, { env: await model.start() });
});
afterAll(() => model.endpoint.close());

async function valuesOf(thread: string) {
  return (await server.client.threads.getState(thread)).values;
}

async function said(thread: string) {
  return (await valuesOf(thread)).messages.map(({ content }) => content);
}

function stop({ thread_id, run_id }: RunId, action = "interrupt") {
  return server.client.runs.cancel(thread_id, run_id, true, action);
}

function partialFile(run: RunId, path: string) {
  return server.file(run, path, "&partial=true");
}

const refusal = (status: number, message = "No.") => ({ error: { status, message } });

describe("a command", () => {
  test("that fails keeps its message, its output and its files, and is marked", async () => {
    const thread = await server.thread();
    const script = "echo work > f; echo result; exit 1";
    const run = await server.turn(thread, "shell", script);
    expect(run).toMatchObject({ status: "error", error: { error: "CommandFailed" } });
    expect(await partialFile(run, "f")).toBe("work\n");
    const { values, next } = await server.client.threads.getState(thread);
    const [sent, reply] = values.messages;
    expect([sent.content, reply.content, next]).toEqual([script, "result\n", []]);
    expect(values.unfinished_turns).toEqual([
      { run_id: run.run_id, status: "error", error: run.error, message_ids: [sent.id], after_message_id: reply.id },
    ]);
    expect((await server.frames(run, ["values"])).findLast(({ event }) => event === "values").data).toEqual(values);

    const later = await server.turn(thread, "shell", "cat f", COLD);
    expect(later).toMatchObject({ reply: "work\n", values: { unfinished_turns: values.unfinished_turns } });
  });

  test("that is stopped, times out or is interrupted keeps them too, and only a rollback discards them", async () => {
    const thread = await server.thread();
    const begin = async (agent: string, name: string) => {
      const run = await server.submit(thread, agent, `touch ${name}; echo ${name} $((6*7)); sleep 600`);
      await server.saw(run, `${name} 42`);
      return run;
    };
    await stop(await begin("shell", "stopped"));
    expect((await server.ended(await begin("hasty", "late"))).status).toBe("timeout");
    await stop(await begin("shell", "undone"), "rollback");
    await begin("shell", "replaced");
    const last = await server.turn(thread, "shell", "ls", { multitaskStrategy: "interrupt", ...COLD });

    expect(last.reply).toBe("late\nreplaced\nstopped\n");
    const replies = last.values.messages.filter(({ type }) => type === "ai").map(({ content }) => content);
    expect(replies.slice(0, -1)).toEqual(["stopped 42\n", "late 42\n", "replaced 42\n"]);
    expect(last.values.unfinished_turns.map(({ status }) => status)).toEqual(["interrupted", "timeout", "interrupted"]);
  });

  test("that never started keeps its message, in its place, with its attachments, and set-up still runs once", async () => {
    const thread = await server.thread();
    const file = { type: "file", filename: "notes.txt", data: Buffer.from("attached\n").toString("base64") };
    const input = { messages: [{ role: "user", content: [{ type: "text", text: "first" }, file] }] };
    await stop(await server.client.runs.create(thread, "fussy", { input, afterSeconds: 600 }));
    expect(await said(thread)).toMatchObject([[{ text: "first" }, { filename: "notes.txt" }]]);

    const running = await server.submit(thread, "fussy", "echo is $((6*7)); sleep 600");
    await server.saw(running, "is 42");
    await stop(await server.submit(thread, "fussy", "stopped in the queue"));
    await stop(await server.submit(thread, "fussy", "withdrawn"), "rollback");
    await server.submit(thread, "fussy", "replaced in the queue");
    const last = await server.turn(thread, "fussy", "cat log attachments/*/*", { multitaskStrategy: "interrupt" });
    expect((await said(thread)).slice(2)).toEqual([
      "is 42\n",
      "stopped in the queue",
      "replaced in the queue",
      "cat log attachments/*/*",
      "set up\nattached\n",
    ]);
    expect(last.values.unfinished_turns).toHaveLength(4);
  });

  test("whose files cannot be stored keeps its attachments", async () => {
    const own = await Server.on("postgres", {
      agents: { shell: { type: "command" } },
      checkpoints: { retrySeconds: 0 },
    });
    const [thread, obstacle] = [await own.thread(), join(own.storeFolder, "packs")];
    rmSync(obstacle, { recursive: true, force: true });
    writeFileSync(obstacle, "");
    const file = { type: "file", filename: "notes.txt", data: Buffer.from("attached\n").toString("base64") };
    const input = { messages: [{ role: "user", content: [{ type: "text", text: "echo done" }, file] }] };
    const failed = await own.ended(await own.client.runs.create(thread, "shell", { input }));
    expect(failed.status).toBe("error");
    expect(await own.client.threads.getState(thread)).toMatchObject({
      values: { messages: [{}, { content: "done\n" }] },
    });
    rmSync(obstacle);
    expect((await own.turn(thread, "shell", "cat attachments/*/*")).reply).toBe("attached\n");
    await own.end();
  });

  test("that never started is not offered as a way back from damage", async () => {
    const own = await Server.on("postgres", { agents: { shell: { type: "command" } } });
    const thread = await own.thread();
    await own.client.runs.cancel(thread, (await own.submit(thread, "shell", "first", { afterSeconds: 600 })).run_id);
    await own.turn(thread, "shell", "echo work > f");
    await own.end();
    for (const path of [...packFiles(own.storeFolder), join(own.dataDir, "work")]) rmSync(path, { recursive: true });
    await own.start();
    expect((await own.turn(thread, "shell", "cat f")).error.message).toContain("no intact checkpoint left");
    await own.end();
  });

  test("whose input was meant for a graph of the same name still ends", async () => {
    const { args } = await sharedStorage();
    const before = await Server.start({ graphs: { changed: `${GRAPHS}:count` } }, { args });
    const run = await before.client.runs.create(await before.thread(), "changed", { input: {}, afterSeconds: 600 });
    await before.end();
    const after = await Server.start({ agents: { changed: { type: "command" } } }, { args });
    expect((await after.fetch(`/threads/${run.thread_id}/runs/${run.run_id}/cancel`, { json: {} })).ok).toBe(true);
    expect((await after.turn(run.thread_id, "changed", "echo next")).reply).toBe("next\n");
    await after.end();
  });

  test("whose server dies while it is being stopped keeps its message", async () => {
    const run = await server.submit(await server.thread(), "shell", "echo is $((6*7)); sleep 600");
    await server.saw(run, "is 42");
    await server.arm("outcome.before-commit", "SIGKILL");
    await server.client.runs.cancel(run.thread_id, run.run_id);
    await server.process.exited;
    await server.start();
    const { status, values } = await server.ended(run);
    expect([status, values.messages[0].content]).toEqual(["interrupted", "echo is $((6*7)); sleep 600"]);
    expect(values.unfinished_turns).toMatchObject([{ run_id: run.run_id }]);
  });
});

describe("a thread whose first message never got a checkout", () => {
  async function begin() {
    const thread = await server.thread();
    await stop(await server.submit(thread, "cloner", "first", { afterSeconds: 600 }));
    const { checkpoint } = await server.client.threads.getState(thread);
    await server.turn(thread, "cloner", "echo two > a");
    return { thread, first: checkpoint.checkpoint_id };
  }

  async function changedInCopyOf(thread: string) {
    const run = await server.turn((await server.client.threads.copy(thread)).thread_id, "cloner", "true");
    return (await (await server.workspace(run, "/patch")).text()).match(/(?<=^\+\+\+ b\/).*/gm);
  }

  test("can be pruned and then copied", async () => {
    const { thread } = await begin();
    await server.fetch("/threads/prune", { json: { thread_ids: [thread], strategy: "keep_latest" } });
    const [, origin] = await server.client.threads.getHistory(thread);
    expect([origin.metadata.kind, origin.parent_checkpoint]).toEqual(["origin", null]);
    expect(await changedInCopyOf(thread)).toEqual(["a"]);
  });

  test("can be rewound to that message, and a copy's patch is still against the checkout", async () => {
    const { thread, first } = await begin();
    await server.turn(thread, "cloner", "echo two > b", { checkpointId: first });
    expect(await changedInCopyOf(thread)).toEqual(["b"]);
  });
});

describe.each(HARNESSES)("$name", ({ name, shell }) => {
  const agent = `${name}.plain`;
  const occurrences = (text: string) => model.lastText.split(text).length - 1;

  test("stopped in its first call, and then failed, has the files and hears of both, once", async () => {
    const thread = await server.thread();
    model.replies(shell("echo half > f; touch /tmp/begun; sleep 600", "On it."));
    const first = await server.submit(thread, agent, "message-one");
    await until(() => sandboxHas(server, "/tmp/begun"));
    await stop(first);
    expect(await partialFile(first, "f")).toBe("half\n");
    expect((await valuesOf(thread)).messages).toMatchObject([
      { content: "message-one" },
      { content: "On it.", tool_calls: [{}] },
      { type: "tool", status: "error", content: expect.stringContaining("may be partly done") },
    ]);

    model.replies(shell("echo second >> f"), refusal(500));
    expect((await server.turn(thread, agent, "message-two")).error.error).toBe("ModelError");
    model.replies(refusal(500));
    await server.turn(thread, agent, "message-three");

    model.replies(shell("cat f"));
    expect((await server.turn(thread, agent, "message-four", COLD)).status).toBe("success");
    expect(model.last.toolResults[0].content).toMatch(/half.{1,2}second/s);
    const texts = ["message-one", "message-two", "message-three", "On it.", "The user stopped the turn", "failed here"];
    expect(texts.map(occurrences)).toEqual([1, 1, 1, 1, 1, 2]);
    await server.turn(thread, agent, "message-five");
    expect(texts.map(occurrences)).toEqual([1, 1, 1, 1, 1, 2]);
  });

  test("keeps the text that was arriving when it was stopped", async () => {
    const thread = await server.thread();
    model.replies({ text: `Beginning ${"word ".repeat(400)}`, chunkDelayMs: 500 });
    const run = await server.submit(thread, agent, "Talk.");
    await server.saw(run, "Beginning");
    await stop(run);
    expect((await said(thread))[1]).toMatch(/^Beginning/);
  });

  test.each([
    ["a message", "POISON", "true"],
    ["a tool's result", "message-two", "echo POI''SON"],
  ])("goes on after the provider refuses %s", async (_what, message, command) => {
    const thread = await server.thread();
    model.script = ({ body, prompt, step }) => {
      if (JSON.stringify(body).includes("POISON")) return refusal(400, "The content is not allowed.");
      return prompt === "message-two" && step === 0 ? shell(command) : "Done.";
    };
    await server.turn(thread, agent, "message-one");
    expect((await server.turn(thread, agent, message)).error.message).toContain("not allowed");
    const next = await server.turn(thread, agent, "message-three");
    expect(next).toMatchObject({ status: "success", values: { notices: [expect.any(String)] } });
    expect([occurrences("message-one"), occurrences("message-two")]).toEqual([1, message === "POISON" ? 0 : 1]);

    const before = model.endpoint.requests.length;
    expect((await server.turn(thread, agent, "message-four", COLD)).values.notices).toBeUndefined();
    expect([model.endpoint.requests.length - before, occurrences("message-three")]).toEqual([1, 1]);
  });

  test("keeps its history when every request is refused, whatever it holds", async () => {
    const thread = await server.thread();
    model.replies("answer-one");
    await server.turn(thread, agent, "message-one");
    model.replies(refusal(400, "Your credit balance is too low."));
    for (const text of ["message-two", "message-three"]) {
      expect((await server.turn(thread, agent, text)).error.message).toContain("balance is too low");
    }
    model.replies("Done.");
    expect((await server.turn(thread, agent, "message-four")).values.notices).toBeUndefined();
    expect(model.last.prompts).toEqual(["message-one", "message-four"]);
    expect(["message-two", "message-three"].map(occurrences)).toEqual([1, 1]);
  });

  test("goes on after it has deleted its own transcript", async () => {
    const thread = await server.thread();
    model.replies("Done.");
    await server.turn(thread, agent, "message-one");
    model.replies(shell("rm -r /state/projects /state/sessions; touch /tmp/deleted; sleep 600"));
    const run = await server.submit(thread, agent, "message-two");
    await until(() => sandboxHas(server, "/tmp/deleted"));
    await stop(run);
    model.replies("Done.");
    expect((await server.turn(thread, agent, "message-three")).status).toBe("success");
    expect(["message-one", "message-two"].map(occurrences)).toEqual([1, 1]);
  });
});

describe("a message behind an approval", () => {
  const agent = "claude.guarded";

  async function pauseWith(...queued: string[]) {
    const [thread, sent] = [await server.thread(), deferred<void>()];
    model.script = async ({ prompt, step }) => {
      await sent.promise;
      return prompt === "ask" && step === 0 ? bash("touch f") : `re: ${prompt}`;
    };
    const asking = await server.submit(thread, agent, "ask");
    const runs = [];
    for (const text of queued) runs.push(await server.submit(thread, agent, text));
    sent.resolve();
    await server.ended(asking);
    return { thread, runs };
  }

  test("waits, and runs after the answer, in order", async () => {
    const { thread, runs } = await pauseWith("one", "stopped", "two");
    await stop(runs[1]);
    const { id } = await interruptOf(server, thread);
    expect((await server.client.threads.get(thread)).status).toBe("interrupted");
    expect(await (await server.fetch(`/approvals?thread_id=${thread}`)).json()).toMatchObject([{ interrupt_id: id }]);
    expect((await server.client.runs.get(thread, runs[0].run_id)).status).toBe("pending");

    await answer(server, thread, agent, APPROVE);
    await server.ended(runs[2]);
    expect((await said(thread)).slice(3)).toEqual(["re: ask", "one", "re: one", "stopped", "two", "re: two"]);
  });

  test("runs once a rewind has taken the question away", async () => {
    const { thread } = await pauseWith();
    const first = await server.ended(await answer(server, thread, agent, APPROVE));
    const asking = await server.submit(thread, agent, "ask", { afterSeconds: 1 });
    const waiting = await server.submit(thread, agent, "one");
    await server.ended(asking);
    await server.fetch(`/threads/${thread}/rewind`, { json: { checkpoint_id: first.checkpoint_id } });
    expect((await server.ended(waiting)).reply).toBe("re: one");
  });
});

test("an approved call that is stopped keeps its files, and is asked about again", async () => {
  const [thread, agent] = [await server.thread(), "claude.guarded"];
  model.replies(bash("echo half > f; touch /tmp/approved; sleep 600"));
  await server.turn(thread, agent, "Go.");
  const run = await answer(server, thread, agent, APPROVE);
  await until(() => sandboxHas(server, "/tmp/approved"));
  await stop(run);
  expect(await partialFile(run, "f")).toBe("half\n");
  expect((await server.client.threads.get(thread)).status).toBe("interrupted");
  const rejected = await server.ended(await answer(server, thread, agent, { type: "reject" }));
  expect([rejected.reply, await server.file(rejected, "f")]).toEqual(["Done.", "half\n"]);
});

describe("a manager", () => {
  const agent = "product-manager-internal";

  test("hears a message that its model failed at, and goes on after one that it refuses", async () => {
    const thread = await server.thread();
    model.replies(refusal(500));
    const failed = await server.turn(thread, agent, "message-one");
    expect(await valuesOf(thread)).toMatchObject({
      messages: [{ content: "message-one" }],
      unfinished_turns: [{ run_id: failed.run_id, status: "error" }],
    });
    model.script = ({ body }) => (JSON.stringify(body).includes("POISON") ? refusal(400) : "Done.");
    await server.turn(thread, agent, "message-two");
    expect(model.lastText).toMatch(/message-one.*failed here, with ModelError.*message-two/);
    expect((await server.turn(thread, agent, "POISON")).status).toBe("error");
    expect((await server.turn(thread, agent, "message-three")).status).toBe("success");
    expect(model.lastText).toMatch(/message-two.*message-three/);
  });

  test("is told when earlier turns are left out for length", async () => {
    const thread = await server.thread();
    model.replies("Done.");
    for (const letter of "ab") await server.turn(thread, agent, letter.repeat(90_000));
    expect(model.lastText).not.toContain("left out");
    await server.turn(thread, agent, "message-three");
    expect(model.lastText).toMatch(/Earlier turns of this conversation are left out.*bbb.*message-three/);
  });
});
