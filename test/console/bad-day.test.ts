// One thread through a stop, a failure, a limit and a crash, as a person meets them. TEST_WORKSPACE names a folder to
// use as the repository's contents, in place of one small file.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repositoryWith } from "../support/git.js";
import { TestModel } from "../support/harnesses.js";
import { sandboxHas } from "../support/sandboxes.js";
import { bash, launch, Server, tidemark } from "../support/server.js";
import { until } from "../support/until.js";
import { launchBrowser, openPage } from "./browser.js";
import { userOf } from "./user.js";

test("after a stop, a failure, a limit and a crash, the next turn has all that fits and has heard everything", async ({
  onTestFinished,
}) => {
  const contents = process.env.TEST_WORKSPACE ? `cp -a '${process.env.TEST_WORKSPACE}/.' .` : "echo 1 > one";
  const repository = repositoryWith(`${contents}; echo /build > .gitignore`);
  const model = new TestModel();
  const coder = { type: "claude", model: { maxRetries: 0 }, repository: { url: repository.url } };
  const [server, browser] = await Promise.all([
    Server.on("postgres", { agents: { coder } }, { env: await model.start() }),
    launchBrowser(),
  ]);
  onTestFinished(() => Promise.all([browser.close(), model.endpoint.close()]));
  const { page, faults } = await openPage(browser, server.url);
  const user = userOf(page, `${server.url}/`);
  const thread = await server.thread();
  const run = (prompt: string) => ["run", "coder", prompt, "--thread", thread, "--url", server.url];

  model.replies(bash("echo first > a.txt; touch /tmp/begun; sleep 600"));
  const first = launch({ args: run("message-one") });
  await until(() => sandboxHas(server, "/tmp/begun"));
  first.child.kill("SIGINT");
  expect(await first.exited).toMatchObject({ code: 1, stderr: expect.stringContaining("tree?partial=true") });

  model.replies(bash("echo second > b.txt"), { error: { status: 500, message: "On fire" } });
  await user.open(`/threads/${thread}`);
  await user.sees("The run for “message-one” was stopped");
  await user.send("message-two");
  await user.sees("On fire");

  model.replies(bash("echo third > c.txt; mkdir build; echo small > build/log; truncate -s 2G build/huge data.bin"));
  const third = await tidemark(run("message-three"));
  expect(third).toMatchObject({ code: 1, stderr: expect.stringMatching(/CheckpointTooLarge.*data\.bin/s) });

  await server.end("SIGKILL");
  rmSync(join(server.dataDir, "work"), { recursive: true });
  await server.start();
  model.replies(bash("cat a.txt b.txt c.txt build/log; git status --short"), "All there.");
  await page.reload();
  await user.sees("build/huge");
  await user.send("message-four");
  await user.sees("All there.");
  expect(model.last.toolResults[0].content).toBe("first\nsecond\nthird\nsmall\n?? a.txt\n?? b.txt\n?? c.txt");
  expect(model.lastText).toMatch(/message-one.*stopped the turn.*message-two.*On fire.*message-three.*message-four/s);
  expect(model.lastText).toMatch(/left out.*build\/huge/is);
  expect(await page.locator(".flow .note .row strong").allTextContents()).toEqual(["stopped", "failed", "failed"]);

  const { stdout } = await tidemark(["threads", "show", thread, "--url", server.url]);
  expect(stdout).toMatch(/message-one.*-- Stopped.*-- Failed. ModelError.*-- Failed. CheckpointTooLarge.*All there/s);
  expect(faults).toEqual([]);
});
