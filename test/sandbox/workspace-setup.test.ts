import { beforeAll, expect, test } from "vitest";
import { repositoryWith } from "../support/git.js";
import { type RunId, Server } from "../support/server.js";

const COLD = { config: { configurable: { cold: true } } };
/** Each command leaves a random mark, so a mark that stays the same was not made again. */
const MARK = "$(cat /proc/sys/kernel/random/uuid)";

let server: Server;
beforeAll(async () => {
  const sandbox = {
    env: { WHO: "operator" },
    exclude: ["built"],
    setup: `echo "$WHO in $PWD ${MARK}" >> installed; echo by setup > built`,
    afterRestore: 'test ! -e broken || { echo cannot build; exit 4; }; echo "again by $WHO" >> built',
  };
  const repository = { url: repositoryWith("echo hello > README.md").url };
  const agents = {
    shell: { type: "command", sandbox },
    coder: { type: "command", sandbox, repository },
    failing: { type: "command", sandbox: { setup: "touch half; seq 100000; echo no such package >&2; exit 3" } },
    plain: { type: "command" },
  };
  server = await Server.on("postgres", { agents });
});

async function commands(run: RunId) {
  const payloads = (await server.frames(run, ["custom"])).map(({ data }) => data);
  return payloads.filter((data) => data?.status === "finished").map(({ type }) => type);
}

test("setup runs once, and afterRestore only when the files come from the store", async () => {
  const thread = await server.thread();
  const first = await server.turn(thread, "shell", "cat installed built");
  expect(first.reply).toMatch(/^operator in \/workspace \S+\nby setup\n$/);
  const warm = await server.turn(thread, "shell", "cat installed built");
  expect(warm.reply).toBe(first.reply);
  const cold = await server.turn(thread, "shell", "cat installed built; touch broken", COLD);
  expect(cold.reply).toBe(String(first.reply).replace("by setup", "again by operator"));
  expect(await Promise.all([first, warm, cold].map(commands))).toEqual([["setup"], [], ["after_restore"]]);

  expect(await server.turn(thread, "shell", "rm broken", COLD)).toMatchObject({
    status: "success",
    values: { notices: [expect.stringContaining("sandbox.afterRestore exited with code 4. cannot build")] },
  });
  expect((await server.turn(thread, "shell", "true", COLD)).values.notices).toBeUndefined();
});

test("what setup left outlasts a first turn that fails, and the patch is still against the commit", async () => {
  const thread = await server.thread();
  const failed = await server.turn(thread, "coder", "cat installed >&2; exit 1");
  const next = await server.turn(thread, "coder", "cat installed; git add installed; git commit -qm Install");
  expect(next.reply).toMatch(/^operator in \/workspace\/repository \S+\n$/);
  expect(failed.error.message).toContain(String(next.reply).trim());
  expect(await (await server.workspace(next, "/patch")).text()).toContain("+++ b/installed");
});

test("a crash after setup neither runs it again nor loses the message", async () => {
  const { reached } = await server.arm("outcome.before-commit", "SIGKILL");
  const run = await server.submit(await server.thread(), "shell", "cat built; wc -l < installed");
  await reached();
  await server.process.exited;
  await server.start();
  const done = await server.ended(run);
  expect([done.attempt, done.values.messages?.length, done.reply]).toEqual([2, 2, "again by operator\n1\n"]);
});

test("a setup that fails ends the run with the end of its output, and leaves nothing", async () => {
  const { thread_id, error } = await server.turn(await server.thread(), "failing", "true");
  expect(error.error).toBe("SetupFailed");
  expect(error.message).toMatch(/^sandbox.setup exited with code 3\. .*100000\nno such package$/s);
  expect((await server.turn(thread_id, "plain", "ls; echo empty")).reply).toBe("empty\n");
});
