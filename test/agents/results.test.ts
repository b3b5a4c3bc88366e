import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { openRunCheckpoint } from "../../src/index.js";
import { type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { temporaryFolder } from "../support/folders.js";
import { repositoryWith, sh } from "../support/git.js";
import { PIXEL } from "../support/pixel.js";
import { queryOnce } from "../support/postgres.js";
import { bash, GRAPHS, killServers, modelEnvironment, Server, sharedStorage, tidemark } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";

const upstream = repositoryWith(`
  printf '*.log\\nbuild/\\n' > .gitignore; seq 100 > edited; seq 50 80 > moved; echo x > deleted; echo x > script
  echo x > becomes-folder; head -c 3000 /dev/urandom > binary; ln -s edited link; echo old > tracked.log; git add -f tracked.log
  echo '*.bat eol=crlf ident' > .gitattributes; printf '$Id$\\none\\n' > run.bat`);
let storage: Awaited<ReturnType<typeof sharedStorage>>;
let worker: Server;
let api: Server;
let model: ScriptedModel;

beforeAll(async () => {
  model = await startScriptedModel(({ prompt, step }) =>
    step === 0 && prompt.startsWith("$") ? bash(prompt.slice(1)) : "Done.",
  );
  const repository = { url: upstream.url };
  const agents = {
    shell: { type: "command", repository },
    plain: { type: "command" },
    coder: { type: "claude", repository, sandbox: { retainCheckpoints: 2 } },
  };
  const config = { agents, graphs: { ask: `${GRAPHS}:ask` }, checkpoints: { deleteAfterSeconds: 0 } };
  storage = await sharedStorage();
  worker = await Server.start(config, { args: storage.args, env: modelEnvironment(model) });
  api = await Server.start(config, { args: [...storage.args, "--role", "api"] });
});
afterAll(() => {
  killServers();
  return model.close();
});

const first = async (agent: string, script: string) => worker.turn(await worker.thread(), agent, script);
const download = async (run, route: string) => Buffer.from(await (await api.workspace(run, route)).arrayBuffer());
const cli = (...args: string[]) => tidemark([...args, "--url", api.url]);
const json = async (...args: string[]) => JSON.parse((await cli(...args, "--json")).stdout);
function clone() {
  const folder = temporaryFolder();
  sh(folder, `git clone -q '${upstream.path}' .`);
  return folder;
}

describe("a patch", () => {
  test("applied to the pinned commit gives the tree that the agent has", async () => {
    const run = await first(
      "shell",
      `set -e; sed -i s/50/fifty/ edited; git mv moved renamed; git commit -qam work
       rm deleted becomes-folder link; mkdir becomes-folder build sub; echo in > becomes-folder/in; chmod +x script
       head -c 3000 /dev/urandom >> binary; ln -s /nowhere link; touch empty; printf 'no newline\\r\\nend' > 'a "b" é'
       echo x > "$(printf 'bad\\377\\nname')"; echo new >> tracked.log; echo forced > forced.log; git add -f forced.log
       echo '!kept.log' > sub/.gitignore; mkdir -p .git/info; echo mine > .git/info/exclude
       echo '!build/' >> sub/.gitignore; mkdir sub/build; echo two >> run.bat
       touch sub/kept.log sub/mine sub/build/back sub/build/still.log ignored.log build/out ../outside
       GIT_INDEX_FILE=/tmp/index; cp .git/index /tmp/index; export GIT_INDEX_FILE; git add -A; git write-tree`,
    );
    const patch = await download(run, "/patch");
    expect(patch.toString()).toContain("rename to renamed");
    expect(sh(clone(), "git apply --index --whitespace=nowarn; git write-tree", patch)).toBe(run.reply.trim());

    const direct = await openRunCheckpoint({
      databaseUrl: storage.databaseUrl,
      checkpointStore: storage.storeUrl,
      threadId: run.thread_id,
      runId: run.run_id,
    });
    expect(await text(direct.patch())).toBe(patch.toString());
    await direct.close();
  });

  test("can be between two checkpoints, empty, or of a workspace with no repository", async () => {
    const one = await first("shell", "echo one > a");
    await worker.turn(one.thread_id, "shell", "echo two > b; touch edited");
    const files = async (...flags: string[]) =>
      (await cli("checkpoints", "diff", one.thread_id, ...flags)).stdout.match(/(?<=^\+\+\+ b\/).*/gm);
    expect(await files()).toEqual(["a", "b"]);
    expect(await files("--at", one.checkpoint_id)).toEqual(["a"]);
    expect(await files("--from", one.checkpoint_id)).toEqual(["b"]);
    expect(await files("--from", one.checkpoint_id, "--at", one.checkpoint_id)).toBeNull();
    expect((await api.workspace(one, `/patch?from=${(await first("shell", "true")).checkpoint_id}`)).status).toBe(404);
    expect(
      sh(temporaryFolder(), "git apply; cat a", await download(await first("plain", "echo plain > a"), "/patch")),
    ).toBe("plain");
  });

  test("between checkpoints adds a file that has stopped being ignored", async () => {
    const one = await first("shell", "echo x > x.log");
    const two = await worker.turn(one.thread_id, "shell", "git add -f x.log; touch 'git~1'");
    const patch = await download(two, `/patch?from=${one.checkpoint_id}`);
    expect(sh(clone(), "git apply; git status -s --ignored", patch)).toBe("!! x.log");
  });

  test.each([
    [
      "an index that expands without end",
      `mkdir -p z/.git; node -e 'const entry = (cut, name) => Buffer.concat([Buffer.alloc(62), Buffer.of(cut), Buffer.from(name + "\\0")]);
      fs.writeFileSync("z/.git/index", Buffer.concat([Buffer.from("DIRC\\0\\0\\0\\x04\\0\\x7f\\0\\0"), entry(0, "a".repeat(4000)), ...Array(100000).fill(entry(1, "b"))]))'`,
    ],
    ["ignore files past their limit", "seq 1000000 > .gitignore"],
  ])("is refused for %s", async (_, script) => {
    expect(await (await api.workspace(await first("shell", script), "/patch")).json()).toMatchObject({
      error: "PatchTooLarge",
    });
  });

  test("and a bundle run nothing of the agent's on the host", async () => {
    const marker = join(temporaryFolder(), "ran");
    const run = await first(
      "shell",
      `set -e; echo changed > edited; git commit -qam work; git branch side; git rev-parse HEAD
       echo '* filter=x diff=x' > .gitattributes; mkdir -p .git/hooks
       for key in filter.x.clean filter.x.smudge diff.x.textconv diff.external core.fsmonitor core.pager; do git config $key 'touch ${marker}'; done
       for hook in reference-transaction post-checkout; do printf '#!/bin/sh\\ntouch ${marker}' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done`,
    );
    expect((await download(run, "/patch")).toString()).toContain("+changed");
    const bundle = join(temporaryFolder(), "work.bundle");
    expect(await json("checkpoints", "export", run.thread_id, bundle, "--bundle")).toMatchObject({ path: bundle });
    expect(sh(clone(), `git fetch -q '${bundle}' side; git rev-parse FETCH_HEAD`)).toBe(run.reply.trim());
    expect(existsSync(marker)).toBe(false);
    expect(sh(upstream.path, "git for-each-ref --format='%(objectname)'")).toBe(upstream.first);
    expect(await (await api.workspace(await first("shell", "touch a"), "/bundle")).json()).toMatchObject({
      error: "NoCommits",
    });
  });
});

describe("a fork", () => {
  test("has the files and Claude's conversation of its checkpoint, stores nothing, and outlives its source", async () => {
    const one = await first("coder", "$echo one > log");
    const source = one.thread_id;
    await worker.turn(source, "coder", "$echo two >> log");
    await cli("gc");
    const objects = packFiles(storage.storeFolder);
    const fork = await json("threads", "fork", source, one.checkpoint_id);
    expect(fork).toMatchObject({
      status: "idle",
      values: one.values,
      metadata: { forked_from: { thread_id: source } },
    });
    const parts = await queryOnce(storage.databaseUrl, "SELECT body FROM tidemark.parts WHERE thread_id = $1", [
      fork.thread_id,
    ]);
    expect(parts.map((part) => part.body).join()).not.toContain("echo two");
    expect(objects).toEqual(expect.arrayContaining(packFiles(storage.storeFolder)));
    expect((await json("checkpoints", "ls", fork.thread_id)).map((checkpoint) => checkpoint.kind)).toEqual([
      "turn",
      "origin",
    ]);

    const last = await worker.turn(source, "coder", "$echo three >> log");
    expect(await api.file(last, "repository/log")).toBe("one\ntwo\nthree\n");
    expect(await cli("threads", "fork", source, one.checkpoint_id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("retention"),
    });
    await cli("threads", "rm", source);
    await cli("gc");

    const forked = await worker.turn(fork.thread_id, "coder", "$echo fork >> log");
    expect(model.requests.at(-1).prompts).toEqual(["$echo one > log", "$echo fork >> log"]);
    expect((await download(forked, "/patch")).toString()).toContain("+one\n+fork\n");
    expect((await cli("verify", "--deep")).code).toBe(0);
  });

  test("through the SDK copies the latest state, a pending interrupt included", async () => {
    const { threads, runs } = api.client;
    const source = await api.thread();
    expect((await threads.copy(source)).values).toEqual({});
    await runs.wait(source, "ask", { input: {} });
    const fork = await threads.copy(source);
    expect(fork.status).toBe("interrupted");
    expect((await runs.wait(fork.thread_id, "ask", { command: { resume: "fork" } })).log).toEqual(["before", "fork"]);
    expect((await runs.wait(source, "ask", { command: { resume: "source" } })).log).toEqual(["before", "source"]);
  });
});

test("a thread rewinds to a turn or to its first checkout, with Claude's conversation", async () => {
  const one = await first("coder", "$echo one > log");
  const thread = one.thread_id;
  await worker.turn(thread, "coder", "$echo two >> log");
  expect(await json("threads", "rewind", thread, one.checkpoint_id, "$echo again >> log")).toMatchObject({
    status: "success",
  });
  expect(model.requests.at(-1).prompts).toEqual(["$echo one > log", "$echo again >> log"]);
  expect((await cli("checkpoints", "cat", thread, "repository/log")).stdout).toBe("one\nagain\n");

  const origin = (await json("checkpoints", "ls", thread)).at(-1);
  expect((await json("threads", "rewind", thread, origin.checkpoint_id)).values.messages).toEqual([]);
  expect((await download(await worker.turn(thread, "coder", "Hello"), "/patch")).length).toBe(0);
  expect(model.requests.at(-1).prompts).toEqual(["Hello"]);
  await worker.submit(thread, "coder", "Later", { afterSeconds: 600 });
  expect((await cli("threads", "rewind", thread, origin.checkpoint_id)).stderr).toContain("unfinished run");
});

test("the command line lists, shows and exports", async () => {
  const { thread_id, checkpoint_id } = await first("shell", "printf '\\377' > raw; echo said");
  expect((await json("threads", "ls", "--agent", "shell", "--limit", "1"))[0].thread_id).toBe(thread_id);
  expect((await cli("threads", "ls")).stdout).toMatch(new RegExp(`^${thread_id} +shell +idle`, "m"));
  expect((await cli("threads", "show", thread_id)).stdout).toMatch(
    new RegExp(`${upstream.first} \\(trunk\\)[^]*ai: +said`),
  );
  expect((await cli("checkpoints", "ls", thread_id)).stdout).toMatch(
    new RegExp(`^${checkpoint_id} +turn .*current\\n.* origin `, "m"),
  );
  expect((await cli("checkpoints", "ls", thread_id, "repository")).stdout).toContain("link -> edited");
  expect(await json("checkpoints", "cat", thread_id, "repository/raw")).toEqual({
    size: 1,
    encoding: "base64",
    content: "/w==",
  });
  expect((await cli("checkpoints", "cat", thread_id, "nope")).code).toBe(2);

  const folder = temporaryFolder();
  await cli("checkpoints", "export", thread_id, join(folder, "out.tgz"));
  expect(sh(folder, "tar xzf out.tgz; git -C repository -c safe.directory='*' status -s")).toBe("?? raw");
  writeFileSync(join(folder, "mine"), "mine");
  expect((await cli("checkpoints", "export", thread_id, join(folder, "mine"))).code).toBe(2);
  expect(readFileSync(join(folder, "mine"), "utf8")).toBe("mine");
});

describe("attachments", () => {
  const file = (filename: string, content = "hello") => ({ type: "file", data: btoa(content), metadata: { filename } });
  const send = async (agent: string, content: unknown[]) =>
    worker.ended(
      await api.client.runs.create(await api.thread(), agent, { input: { messages: [{ role: "user", content }] } }),
    );

  test("reach Claude as images and as files beside the repository", async () => {
    const images = [
      { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } },
      { type: "image", source: { type: "base64", media_type: "image/jpeg", data: PIXEL } },
    ];
    const run = await send("coder", [{ type: "text", text: "Look" }, ...images, file("notes.txt")]);
    const blocks = model.requests.at(-1).body.messages[0].content;
    expect(blocks.filter((block) => block.type === "image").map((block) => block.source.media_type)).toEqual([
      "image/png",
      "image/png",
    ]);
    const folder = `attachments/${run.run_id.slice(0, 8)}`;
    expect(JSON.stringify(blocks)).toContain(`/workspace/${folder}/notes.txt`);
    expect(await api.file(run, `${folder}/notes.txt`)).toBe("hello");
    const url = expect.stringContaining(`/threads/${run.thread_id}/attachments/`);
    expect(run.values.messages[0].content.slice(1)).toEqual([
      { type: "image_url", image_url: { url } },
      { type: "image", source: { type: "url", url } },
      { type: "file", filename: "notes.txt", size: 5, url },
    ]);
    expect((await download(run, "/patch")).length).toBe(0);
  });

  test("can be plain text, and stay out of the patch of a workspace with no repository", async () => {
    const run = await send("plain", [
      { type: "text", text: "cat $TIDEMARK_ATTACHMENTS" },
      { type: "file", source_type: "text", text: "a b!" },
    ]);
    expect([run.reply, (await download(run, "/patch")).length]).toEqual(["a b!", 0]);
  });

  test("get safe, distinct names", async () => {
    const names = [
      "../../repository/.git/config",
      "C:\\Users\\a\\config",
      "..",
      "हिन्दी.txt",
      "-rf $(x)\n\0é.txt",
      `${"é".repeat(300)}.md`,
    ];
    const script = {
      type: "text",
      text: 'for path in $TIDEMARK_ATTACHMENTS; do basename "$path"; done; find ../attachments -type f | wc -l',
    };
    const { reply } = await send("shell", [script, ...names.map((name) => file(name))]);
    expect(reply.split("\n")).toEqual([
      "config",
      "2-config",
      "file",
      "हिन्दी.txt",
      "rf_x_é.txt",
      `${"é".repeat(58)}.md`,
      "6",
      "",
    ]);
  });

  test.each([
    [[{ type: "image_url", image_url: { url: "https://example.test/a.png" } }], "fetches no address"],
    [[{ type: "file", data: "not base64!" }], "content[0]: its content is not base64"],
    [[{ type: "audio", data: "" }], "a block's type is"],
    [Array(21).fill(file("a")), "20 attachments at most"],
    [[file("a", "x".repeat(11 << 20))], "10 MiB"],
  ])("that cannot be taken are refused at once: %#", async (content, why) => {
    await expect(send("shell", content)).rejects.toThrow(why);
  });
});
