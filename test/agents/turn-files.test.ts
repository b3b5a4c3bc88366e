import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { repositoryWith } from "../support/git.js";
import { agentsFor, CLAUDE, TestModel } from "../support/harnesses.js";
import { bash, type RunId, Server, tidemark } from "../support/server.js";

const COLD = { config: { configurable: { cold: true } } };
const PARTIAL = "&partial=true";
const IGNORED = "over the limit, ignored by git";
/** A sparse file counts in full. */
const make = (kilobytes: number, path: string) => `truncate -s ${kilobytes}000 ${path}`;

const model = new TestModel();
let server: Server;
beforeAll(async () => {
  const upstream = repositoryWith("echo a > a; echo b > b; echo '*.log' > .gitignore; touch t.log; git add -f t.log");
  const repository = { url: upstream.url };
  const sandbox = { maxBytes: 1_000_000, maxEntries: 200 };
  const install = "mkdir -p ~/.local/bin; echo 'echo hi' > ~/.local/bin/tool";
  const agents = {
    coder: { type: "command", repository, sandbox },
    plain: { type: "command", sandbox },
    builder: { type: "command", repository, sandbox: { exclude: ["built"], afterRestore: "touch built" } },
    installer: { type: "command", sandbox: { setup: install, exclude: ["~/scratch", "!~/.npmrc"] } },
    greedy: { type: "command", sandbox: { ...sandbox, setup: `echo once >> small; ${make(2000, "huge")}` } },
    ...agentsFor([CLAUDE], { coder: { repository, sandbox }, planner: { tools: ["Bash", "TaskCreate", "TaskList"] } }),
  };
  server = await Server.on("postgres", { agents }, { env: await model.start() });
});
afterAll(() => model.endpoint.close());

const first = async (agent: string, script: string) => server.turn(await server.thread(), agent, script);
const skipped = async (run: RunId) => (await (await server.workspace(run, "?partial=true")).json()).skipped;
const patch = async (run: RunId) => (await server.workspace(run, "/patch?partial=true")).text();
const notices = async (run: RunId) =>
  (await server.frames(run, ["custom"]))
    .flatMap(({ data }) => (data?.type === "notice" ? data.message : []))
    .join("\n");

describe("over a limit", () => {
  test("what git ignores is left out by git's own rules, and the turn succeeds and says so", async () => {
    const run = await first(
      "coder",
      `mkdir sub; printf '*.bin\\n!kept.bin\\n' > sub/.gitignore; echo private >> .git/info/exclude
      ${make(400, "t.log sub/kept.bin")}; ${make(300, "sub/x.bin private")}; ${make(350, "other.log")}; echo x > tiny.log`,
    );
    expect(run.status).toBe("success");
    expect(await skipped(run)).toEqual(
      ["other.log", "private", "sub/x.bin"].map((name) => ({ path: `repository/${name}`, reason: IGNORED })),
    );
    expect(await notices(run)).toContain("ignored by git: /workspace/repository/other.log (341.8 KiB)");
    const { stdout } = await tidemark(["checkpoints", "skipped", run.thread_id, "--url", server.url]);
    expect(stdout).toMatch(/repository\/private +over the limit, ignored by git/);
    expect((await tidemark(["checkpoints", "ls", run.thread_id, "--url", server.url])).stdout).toContain("3 left out");
  });

  test("a workspace with no repository, or with the agent's own, follows its ignore files too", async () => {
    const run = await first(
      "plain",
      `echo out > .gitignore; git init -q app; echo dist > app/.gitignore; ${make(1100, "out app/dist")}; touch app/out`,
    );
    expect([run.status, await server.file(run, "app/out")]).toEqual(["success", ""]);
    expect(await skipped(run)).toEqual(["app/dist", "out"].map((path) => ({ path, reason: IGNORED })));
  });

  test("all that fits is stored and the turn fails, and only that turn", async () => {
    const run = await first("coder", `echo work > notes; ${make(2000, "huge")}`);
    expect(run.error).toEqual({
      error: "CheckpointTooLarge",
      message: expect.stringContaining("without /workspace/repository/huge (1.9 MiB)"),
    });
    expect(await server.file(run, "repository/notes", PARTIAL)).toBe("work\n");
    const next = (script: string, options?: object) => server.turn(run.thread_id, "coder", script, options);
    expect(await next("ls huge")).toMatchObject({ status: "success", reply: "huge\n" });
    expect((await next("echo more >> huge")).error.error).toBe("CheckpointTooLarge");
    const tidied = await next("rm huge");
    expect([tidied.status, await skipped(tidied), await notices(tidied)]).toEqual(["success", [], ""]);
  });

  test("a tracked file that was left out is never shown as deleted", async () => {
    const run = await first("coder", `rm b; ${make(2000, "a")}`);
    expect(await skipped(run)).toEqual([{ path: "repository/a", reason: "over the limit, tracked by git" }]);
    const cold = await server.turn(run.thread_id, "coder", "cat a; git status --short", COLD);
    expect(cold).toMatchObject({ status: "success", reply: "a\n D b\n" });
    expect(await notices(cold)).toMatch(/no room for: \/workspace\/repository\/a\.\n.*checked out again/);
    for (const one of [run, cold]) expect((await patch(one)).match(/^diff .*/gm)).toEqual(["diff --git a/b b/b"]);
  });

  test("a commit too large to store leaves the next turn a checkout that works", async () => {
    const run = await first("coder", "head -c 1100000 /dev/urandom > huge; echo new > a; git add -A; git commit -qm x");
    expect(run.error.error).toBe("CheckpointTooLarge");
    const cold = await server.turn(run.thread_id, "coder", "git fsck --no-dangling && git status --short", COLD);
    expect(cold).toMatchObject({ status: "success", reply: " M a\n" });
  });

  test("more entries than a scan looks at cost neither the checkout nor the agent's notes", async () => {
    const flood =
      "mkdir out; echo out >> .git/info/exclude; cd out; for d in $(seq 101); do mkdir $d; seq -f $d/%g 1000; done";
    const run = await first("coder", `mkdir -p z/z; echo work > z/z/notes; (${flood} | xargs touch)`);
    expect([run.error, await notices(run)]).toEqual([null, expect.stringContaining("200 entries")]);
    const cold = await server.turn(run.thread_id, "coder", "cat z/z/notes; git status --short; rm -rf out", COLD);
    expect(cold).toMatchObject({ status: "success", reply: "work\n?? z/\n" });
  });

  test("what setup left is stored as far as it fits, and setup is not run again", async () => {
    const run = await first("greedy", "true");
    expect(run.error).toEqual({ error: "CheckpointTooLarge", message: expect.stringContaining("/workspace/huge") });
    expect(await server.turn(run.thread_id, "greedy", "cat small")).toMatchObject({
      status: "success",
      reply: "once\n",
    });
  });

  test("a step does not end the turn, and the model hears of what the turn left out", async () => {
    model.replies(bash(make(2000, "huge")), bash("mv huge huge.log"));
    const run = await first("claude.coder", "go");
    expect(run.status).toBe("success");
    model.replies();
    await server.turn(run.thread_id, "claude.coder", "again");
    expect(model.lastText).toContain("ignored by git: /workspace/repository/huge.log");
  });

  test("the home folder and the conversation have limits of their own", async () => {
    const run = await first("plain", `${make(3_000_000, "~/huge")}; ${make(1500, "~/fits")}`);
    expect(run.error.message).toMatch(/^The home folder is too large/);
    expect(await skipped(run)).toEqual([{ path: "/home/agent/huge", reason: "over the limit" }]);

    model.replies(bash(make(2_000_000, "/state/projects/huge")));
    const talk = await first("claude.coder", "the first message");
    expect(talk.error.message).toMatch(/^The conversation is too large/);
    model.replies();
    expect((await server.turn(talk.thread_id, "claude.coder", "again", COLD)).status).toBe("success");
    expect(model.lastText).toContain("the first message");
  });
});

test.each(["chmod 0 /tmp", "chmod 0 ~ /state /workspace", "rm -rf ~ /state /var/cache/tidemark"])(
  "after `%s` the turn's files are stored, and the next turn works",
  async (script) => {
    const run = await first("coder", `echo work > notes; ${script}; true`);
    expect([run.status, await server.file(run, "repository/notes")]).toEqual(["success", "work\n"]);
    for (const start of [{}, COLD]) {
      expect((await server.turn(run.thread_id, "coder", "touch ~/x && cat notes", start)).reply).toBe("work\n");
    }
  },
);

test("an entry that no checkpoint can hold is reported, once", async () => {
  const run = await first("plain", "mkfifo pipe");
  expect(await notices(run)).toContain("/workspace/pipe (FIFO)");
  expect(await notices(await server.turn(run.thread_id, "plain", "test -p pipe"))).toBe("");
});

describe("a destroyed checkout", () => {
  const SHOW = "git log -1 --format=%s; git status --short; cat a; ls ..";
  test.each([
    ["cd ..; rm -rf repository", {}, "earlier\na\nnotes\nrepository\n"],
    ["echo edited > a; rm -rf .git b", COLD, "earlier\n M a\n D b\nedited\nnotes\nrepository\n"],
    ["chmod 0 .git .", COLD, "earlier\na\nnotes\nrepository\nset-aside-1\n"],
    ["rm -rf .git; git init -q", {}, "earlier\na\nnotes\nrepository\nset-aside-1\n"],
    ["cd ..; mv repository r; ln -s r repository", COLD, "earlier\na\nnotes\nr\nrepository\nset-aside-1\n"],
    ["rm -rf .git .gitignore *; echo new > a", {}, "earlier\n M a\nnew\nnotes\nrepository\n"],
  ])("after `%s` the files can be read, and the next turn has the checkout back", async (script, start, shown) => {
    const { thread_id } = await first("coder", "git commit -q --allow-empty -m earlier");
    const run = await server.turn(thread_id, "coder", `echo work > ../notes; ${script}`);
    expect([run.error.error, await server.file(run, "notes", PARTIAL)]).toEqual(["CheckoutDestroyed", "work\n"]);
    const next = await server.turn(thread_id, "coder", SHOW, start);
    expect([next.status, next.reply]).toEqual(["success", shown]);
    expect(await notices(next)).toContain("was broken");
  });

  test("is put back in a fork too, before afterRestore runs in it", async () => {
    const run = await first("builder", "cd ..; rm -rf repository");
    const fork = await server.client.threads.copy(run.thread_id);
    expect((await server.turn(fork.thread_id, "builder", "ls")).reply).toBe("a\nb\nbuilt\nt.log\n");
  });

  test("stops no step from being stored, and the model is told after a crash", async () => {
    const calls = [bash("rm -rf .git; echo work > notes"), bash("echo waiting; test -d .git || sleep 600")];
    model.replies(...calls, bash("git status --short"));
    const run = await server.submit(await server.thread(), "claude.coder", "go", { durability: "sync" });
    await server.saw(run, "waiting");
    await server.end("SIGKILL");
    await server.start();
    const done = await server.ended(run);
    expect([done.status, done.values.messages?.at(-2)?.content]).toEqual(["success", "?? notes"]);
    expect(model.lastText).toContain("was broken");
  });
});

describe("with the thread move", () => {
  test("the home folder, with what setup installed and without caches and logins", async () => {
    const files = ".cache/pip/x .cache/ms-playwright/x .npm/x .ssh/id .aws/credentials .netrc .config/gh/hosts.yml";
    const more = ".config/tool .npm-global/x .npmrc scratch";
    const run = await first("installer", `cd; for f in ${files} ${more}; do mkdir -p $(dirname $f); touch $f; done`);
    const list = "cd; sh .local/bin/tool; find . -type f | sort";
    const kept = "hi\n./.cache/ms-playwright/x\n./.config/tool\n./.local/bin/tool\n./.npm-global/x\n./.npmrc\n";
    expect((await server.turn(run.thread_id, "installer", list)).reply).toContain("./.npm/x");
    expect((await server.turn(run.thread_id, "installer", `${list}; touch later`, COLD)).reply).toBe(kept);
    const fork = await server.client.threads.copy(run.thread_id);
    expect((await server.turn(fork.thread_id, "installer", "ls ~")).reply).toBe("later\n");
    const rewound = await server.turn(run.thread_id, "installer", list, { checkpointId: run.checkpoint_id });
    expect(rewound.reply).toBe(kept);
  });

  test("an empty home, back to a checkpoint that has none", async () => {
    const { thread_id } = await first("coder", "touch ~/later; echo broken > ~/.gitconfig");
    const origin = (await (await server.fetch(`/threads/${thread_id}/checkpoints`)).json()).at(-1);
    expect((await server.turn(thread_id, "coder", "ls ~")).reply).toBe("later\n");
    const rewound = await server.turn(thread_id, "coder", "ls -A ~; echo empty", {
      checkpointId: origin.checkpoint_id,
    });
    expect(rewound.reply).toBe("empty\n");
  });

  test("Claude's tasks and plans", async () => {
    const call = (name: string, input = {}) => ({ toolCalls: [{ name, input }] });
    const plan = bash("mkdir -p /state/plans; echo the plan > /state/plans/p.md");
    model.replies(call("TaskCreate", { subject: "Feed the zebra", description: "Soon" }), plan);
    const { thread_id } = await first("claude.planner", "plan");
    const fork = await server.client.threads.copy(thread_id);
    model.replies(call("TaskList"), bash("cat /state/plans/p.md"));
    const { values } = await server.turn(fork.thread_id, "claude.planner", "list");
    const results = values.messages?.filter(({ type }) => type === "tool").map(({ content }) => content);
    expect(results?.slice(-2)).toEqual([expect.stringContaining("Feed the zebra"), "the plan"]);
  });
});
