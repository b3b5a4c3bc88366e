// Brings up the Compose file with images made on this machine, and uses it through the ports that it publishes.
import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { dirname } from "node:path";
import { commandPath } from "../../scripts/programs.mjs";
import { until } from "../support/until.js";
import { API_KEY, composeOn, dockerOn, type Engine } from "./commands.js";

const [ONE, TWO] = [7420, 7421];

/** Needs the images `debian:local` and `tidemark`. */
export async function checkCompose(engine: Engine): Promise<void> {
  const docker = dockerOn(engine);
  const compose = composeOn(engine, "test/deploy/compose.override.yaml");
  const prefix = realpathSync(dirname(dirname(commandPath("pgvector", "postgres"))));
  const image = ["--file=test/deploy/postgres.Dockerfile", "--tag=postgres:local", `--build-arg=PREFIX=${prefix}`];
  await docker("build", "--network=none", ...image, prefix);

  // The engine's "host" is a network of its own, so the caller is a container there.
  const caller = ["--name=caller", "--network=host", "--user=0", "--cap-add=NET_ADMIN", "--no-healthcheck"];
  await docker("run", "--detach", ...caller, "--entrypoint=sleep", "tidemark", "1d");
  await docker("exec", "caller", "ip", "link", "set", "lo", "up");
  async function call(port: number, path: string, json?: object, key = API_KEY) {
    const flags = ["--silent", "--max-time", "120", "--write-out", "%{http_code}", "--header", `x-api-key: ${key}`];
    if (json) flags.push("--json", JSON.stringify(json));
    const output = await docker("exec", "caller", "curl", ...flags, `http://127.0.0.1:${port}${path}`);
    return { status: Number(output.slice(-3)), body: JSON.parse(output.slice(0, -3)) };
  }
  const up = () => compose("up", "--no-build", "--pull=never", "--wait", "--wait-timeout=300");

  try {
    await up();
    assert.equal((await call(ONE, "/threads", {}, "wrong")).status, 401);
    await until(async () => (await call(TWO, "/operations/replicas")).body.length === 2);
    const thread = `/threads/${(await call(ONE, "/threads", {})).body.thread_id}`;
    const asking = (content: string) => ({ assistant_id: "shell", input: { messages: [{ role: "user", content }] } });
    async function turn(port: number, command: string): Promise<string> {
      const { body } = await call(port, `${thread}/runs/wait`, asking(command));
      assert.ok(body.messages, JSON.stringify(body));
      return body.messages.at(-1).content.trim();
    }
    assert.equal(await turn(TWO, "echo first > notes; cat notes"), "first");
    console.log("Compose brings up two replicas and PostgreSQL, which ask for the key and run a turn.");

    // Each is stopped in turn, so one of these turns is on a replica that has never had the files.
    await compose("stop", "two");
    assert.equal(await docker("wait", "tidemark-two-1"), "0");
    const { run_id } = (await call(ONE, `${thread}/runs`, asking("sleep 10; echo second >> notes"))).body;
    const run = `${thread}/runs/${run_id}`;
    await until(async () => (await call(ONE, run)).body.status !== "pending");
    await compose("stop", "one");
    await compose("start", "two");
    await until(() => call(TWO, "/ready").catch(() => false), 300_000);
    const { status, attempt } = (await call(TWO, run)).body;
    assert.deepEqual([status, attempt], ["success", 1]);
    assert.equal(await turn(TWO, "echo third >> notes; cat notes"), "first\nsecond\nthird");
    console.log("A replica finishes its turn before it stops, and either one alone goes on with the thread's files.");

    await compose("stop", "postgres");
    assert.deepEqual([(await call(TWO, "/live")).status, (await call(TWO, "/ready")).status], [200, 503]);
    await compose("start", "postgres");
    await until(async () => (await call(TWO, "/ready")).status === 200, 120_000);
    console.log("Without PostgreSQL a replica is live and not ready, and it is ready again when PostgreSQL is back.");

    await compose("down");
    await docker("volume", "rm", "tidemark_one", "tidemark_two");
    await up();
    assert.equal(await turn(ONE, "cat notes"), "first\nsecond\nthird");
    console.log("The thread outlasts `down`, and the loss of both data folders.");
  } catch (error) {
    console.error((await compose("logs", "--tail=30")).stdout);
    throw error;
  }
}
