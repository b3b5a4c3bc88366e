import { expect, test } from "vitest";
import { caller, keyOf, keysFor } from "../auth/callers.js";
import { say, writeConfig } from "../support/server.js";
import { until } from "../support/until.js";
import { clusterFor, graphs } from "./scenario.js";

const auth = { keys: keysFor({ ann: { roles: ["operator"] }, bob: {} }) };

test("owners take turns, past runs that are paused, cannot be claimed, or need an agent that the replica lacks", async (context) => {
  const { cluster } = await clusterFor(context, { ...graphs("echo", "count", "flood"), auth });
  const older = ["--config", writeConfig({ ...graphs("echo", "flood"), auth }), "--concurrency", "1"];
  const api = await cluster.add(["--role", "api"]);
  const [ann, bob] = ["ann", "bob"].map((name) => caller(() => api, { "x-api-key": keyOf(name) }));
  const submit = async (who: typeof ann, assistant_id: string, input: object) =>
    who.ok(`POST /threads/${await who.thread()}/runs`, { assistant_id, input });
  const path = ({ thread_id, run_id }: Record<string, string>) => `/threads/${thread_id}/runs/${run_id}`;

  await ann.ok("PUT /pauses/agents/flood");
  const paused = await submit(bob, "flood", { events: 0 });
  const [lacked, unwanted] = [await submit(bob, "count", { steps: 1 }), await submit(bob, "count", { steps: 1 })];
  const broken = await submit(bob, "echo", say("cannot be claimed"));
  await cluster.sql(
    `ALTER TABLE tidemark.runs ADD CONSTRAINT broken CHECK (run_id <> '${broken.run_id}' OR attempt = 0)`,
  );
  const anns = [];
  for (let made = 0; made < 6; made++) anns.push(await submit(ann, "echo", say("many")));
  const bobs = [await submit(bob, "echo", say("few")), await submit(bob, "echo", say("few"))];
  await cluster.add(older);
  await ann.ok(`GET ${path(anns[5])}/join`);
  const started = () => cluster.sql("SELECT run_id FROM tidemark.runs WHERE attempt > 0 ORDER BY started_at");
  const order = [anns[0], anns[1], bobs[0], anns[2], bobs[1], ...anns.slice(3)];
  expect(await started()).toEqual(order.map(({ run_id }) => ({ run_id })));

  // Messages that are queued on one thread take a turn each.
  await ann.ok("PUT /pauses/agents/echo");
  const thread = await ann.thread();
  const message = { assistant_id: "echo", input: say("queued"), multitask_strategy: "enqueue" };
  for (let made = 0; made < 3; made++) {
    order.push(await ann.ok(`POST /threads/${thread}/runs`, message), await submit(bob, "echo", say("apart")));
  }
  await ann.ok("DELETE /pauses/agents/echo");
  await until(async () => (await started()).length === order.length);
  expect(await started()).toEqual(order.map(({ run_id }) => ({ run_id })));

  const unserved = async () => (await ann.ok("GET /operations")).queue.unserved;
  expect(await unserved()).toEqual([{ agent: "count", runs: 2 }]);
  await bob.ok(`POST ${path(unwanted)}/cancel?wait=1`);
  expect(await bob.ok(`GET ${path(unwanted)}`)).toMatchObject({ status: "interrupted", attempt: 0 });
  await ann.ok("DELETE /pauses/agents/flood");
  await cluster.sql("ALTER TABLE tidemark.runs DROP CONSTRAINT broken");
  await cluster.add();
  for (const run of [paused, lacked, broken]) {
    await bob.ok(`GET ${path(run)}/join`);
    expect(await bob.ok(`GET ${path(run)}`)).toMatchObject({ status: "success", attempt: 1 });
  }
  await until(async () => (await cluster.sql("SELECT FROM tidemark_queue.job")).length === 0);
});
