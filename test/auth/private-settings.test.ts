// What one user gives a run stays with them, and what a graph does is done as its user.
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { refusingReceiver } from "../support/receiver.js";
import { killServers, Server, say } from "../support/server.js";
import { until } from "../support/until.js";
import { caller, keyOf, keysFor } from "./callers.js";

const GRAPHS = fileURLToPath(new URL("./private-graphs.ts", import.meta.url));
const MODES = "values updates messages messages-tuple tools tasks checkpoints debug events custom".split(" ");

const receiver = await refusingReceiver();
let server: Server;
const as = (name: string) => caller(() => server, { "x-api-key": keyOf(name) });
const [alice, bob, local] = ["alice", "bob", "local"].map(as);
type User = typeof alice;

beforeAll(async () => {
  const config = {
    graphs: { settings: `${GRAPHS}:settings`, calling: `${GRAPHS}:calling` },
    auth: { keys: keysFor({ alice: {}, bob: { groups: ["team"] } }) },
    http: { app: `${GRAPHS}:app` },
    limits: { bodyBytes: 4096 },
    webhooks: { allow: [receiver.address] },
  };
  server = await Server.on("postgres", config, { env: { TIDEMARK_API_KEY: keyOf("local") } });
});
afterAll(killServers);

/** Every value in it holds `<name>-private`. */
function runOf(name: string) {
  const value = `${name}-private`;
  return {
    input: say("Hello"),
    config: { configurable: { [`of_${name}`]: value, model: value, kind: value, nested: { value } } },
    context: { value },
    metadata: { topic: "open" },
    webhook: `http://${receiver.address}/${value}`,
    stream_mode: MODES,
    stream_subgraphs: true,
  };
}

async function textUntil(response: Response, last: string): Promise<string> {
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (text.split(last).length > 2) break;
  }
  return text;
}

/** All that a user can read of a thread with two runs, by route. */
async function readings(who: User, thread: string): Promise<[string, string][]> {
  const path = `/threads/${thread}`;
  const runs = await who.ok(`GET ${path}/runs`);
  const extract = { config: "config.configurable" };
  const calls: [string, object?][] = [
    [`GET ${path}`],
    [`GET ${path}/runs`],
    [`GET ${path}/state?subgraphs=true`],
    [`GET ${path}/history?limit=100`],
    [`GET ${path}/checkpoints`],
    [`POST ${path}/commands`, { id: 1, method: "state.listCheckpoints", params: {} }],
    ["POST /threads/search", { ids: [thread], extract }],
    ["GET /runs/webhooks"],
    ...runs.flatMap(({ run_id, checkpoint_id }) => [
      [`GET /runs/${run_id}`],
      [`GET ${path}/state/${checkpoint_id}`],
      [`GET ${path}/runs/${run_id}/stream?last_event_id=-1`],
    ]),
  ];
  const answers = calls.map(async ([route, body]): Promise<[string, string]> => {
    const response = await who.fetch(route, body);
    expect(response.status, route).toBe(200);
    return [route, await response.text()];
  });
  const modes = "stream_mode=run_modes&stream_mode=lifecycle&stream_mode=state_update";
  const followed = await who.fetch(`GET ${path}/stream?last_event_id=-1&${modes}`);
  const channels = ["values", "updates", "messages", "tasks", "checkpoints", "lifecycle"];
  const events = await who.fetch(`POST ${path}/stream/events`, { channels, since: 0 });
  return [
    ...(await Promise.all(answers)),
    ["thread stream", await textUntil(followed, "run_done")],
    ["protocol", await textUntil(events, '"status":"success"')],
  ];
}

const routesWith = (all: [string, string][], text: string) =>
  all.filter(([, answer]) => answer.includes(text)).map(([route]) => route);

async function sharedThread(): Promise<string> {
  const thread = await alice.thread();
  await alice.ok(`PUT /threads/${thread}/shares/team`, { access: "write" });
  return thread;
}

describe("a shared thread", () => {
  test("shows each user the settings of their own runs, and nobody else's", async () => {
    const thread = await sharedThread();
    const first = await alice.turn(thread, "settings", runOf("alice"));
    const second = await bob.turn(thread, "settings", runOf("bob"));
    const givenUp = (who: User) => who.ok(`GET /runs/webhooks?thread_id=${thread}`);
    await until(async () => (await givenUp(alice)).length + (await givenUp(bob)).length === 2);
    const [hers, his] = [await readings(alice, thread), await readings(bob, thread)];
    expect([routesWith(hers, "bob-private"), routesWith(his, "alice-private")]).toEqual([[], []]);
    const own = (run: { run_id: string }) =>
      expect.arrayContaining([
        `GET /runs/${run.run_id}`,
        `GET /threads/${thread}/history?limit=100`,
        "GET /runs/webhooks",
      ]);
    expect(routesWith(hers, "alice-private")).toEqual(own(first));
    expect(routesWith(his, "bob-private")).toEqual(own(second));
    expect((await alice.send(`POST /runs/webhooks/${second.run_id}/resend`)).status).toBe(404);

    const matches = async (who: User, id: string, metadata: object) =>
      (await who.ok(`POST /threads/${id}/history`, { metadata, limit: 2 })).length;
    expect(await matches(bob, thread, { of_alice: "alice-private" })).toBe(0);
    expect(await matches(alice, thread, { of_alice: "alice-private" })).toBe(2);
    expect(await matches(bob, thread, { topic: "open", run_id: first.run_id })).toBe(2);

    const fork = (await alice.ok(`POST /threads/${thread}/copy`)).thread_id;
    expect(JSON.stringify(await alice.ok(`GET /threads/${fork}/history`))).not.toContain("bob-private");
    expect((await alice.turn(fork, "settings", { input: say("Again") })).values.seen).toEqual(["of_alice"]);
  });

  test("hides the owner's settings from a reader", async () => {
    const thread = await alice.thread();
    await alice.ok(`PUT /threads/${thread}/shares/team`, { access: "read" });
    for (const _ of [1, 2]) await alice.turn(thread, "settings", runOf("alice"));
    expect(routesWith(await readings(bob, thread), "alice-private")).toEqual([]);
  });

  test("carries each user's values over to their own runs only", async () => {
    const thread = await sharedThread();
    const seen = async (who: User, body: object = { input: say("Again") }) =>
      (await who.turn(thread, "settings", body)).values.seen;
    await seen(alice, runOf("alice"));
    expect(await seen(bob, runOf("bob"))).toEqual(["of_bob"]);
    expect(await seen(alice)).toEqual(["of_alice"]);
    await bob.ok(`POST /threads/${thread}/state`, { values: { seen: "edited" } });
    expect(JSON.stringify(await bob.ok(`GET /threads/${thread}/state`))).not.toContain("alice-private");
    expect([await seen(alice), await seen(bob)]).toEqual([["of_alice"], ["of_bob"]]);
  });

  test("lets a collaborator run the owner's assistant without reading its settings", async () => {
    const { config, context } = runOf("alice");
    const { assistant_id } = await alice.ok("POST /assistants", { graph_id: "settings", config, context });
    const thread = await sharedThread();
    await alice.turn(thread, assistant_id, { input: say("Hello") });
    const run = await bob.turn(thread, assistant_id, { input: say("Hello"), stream_mode: MODES });
    expect(run.values.seen).toEqual(["of_alice"]);
    expect(routesWith([["start", JSON.stringify(run)], ...(await readings(bob, thread))], "alice-private")).toEqual([]);
  });
});

describe("a project's own calls to the server", () => {
  test("are made as each run's user, through a client that all of them share", async () => {
    const runs = [alice, bob, local].map((who) => who.ok("POST /runs/wait", { assistant_id: "calling", input: {} }));
    expect((await Promise.all(runs)).map(({ seen }) => seen)).toEqual([
      { owners: Array(6).fill("alice"), audit: 403 },
      { owners: Array(6).fill("bob"), audit: 403 },
      { owners: Array(6).fill("local"), audit: 200 },
    ]);
  });

  test("are made as the caller of a route of http.app", async () => {
    expect(await Promise.all([alice, bob].map((who) => who.ok("GET /mine")))).toEqual(["alice", "bob"]);
  });

  test("are refused when the code runs for no user", async () => {
    expect(await alice.ok("GET /nobodys")).toBe(401);
  });
});

test("a body for http.app is held to limits.bodyBytes, also when it has no length", async () => {
  const post = async (body: BodyInit) => {
    const response = await alice.fetch("POST /length", undefined, { body, duplex: "half" } as RequestInit);
    return [response.status, await response.json()];
  };
  const refusal = [413, expect.objectContaining({ error: "BodyTooLarge" })];
  expect(await post(new Blob(["x".repeat(4096)]).stream())).toEqual([200, 4096]);
  expect(await post("x".repeat(4097))).toEqual(refusal);
  expect(await post(new Blob(["x".repeat(4097)]).stream())).toEqual(refusal);
});

test("a worker with no key that listens for other hosts gives them its probes, and not its metrics", async () => {
  const statuses = async (...flags: string[]) => {
    const args = [...server.dataArgs.slice(4), "--role", "worker", "--host", "0.0.0.0", ...flags];
    const worker = await Server.start({ graphs: { settings: `${GRAPHS}:settings` } }, { args });
    const found = [(await worker.fetch("/ready")).status, (await worker.fetch("/metrics")).status];
    await worker.end();
    return found;
  };
  expect(await Promise.all([statuses(), statuses("--allow-unauthenticated")])).toEqual([
    [200, 401],
    [200, 200],
  ]);
});
