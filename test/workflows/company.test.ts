import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { companyOf, OS, PM } from "../support/company.js";
import { repositoryWith, sh } from "../support/git.js";
import { Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { until } from "../support/until.js";

const ODD = "nul \0, half \ud800, spelt \\u0000, '); --";
const upstream = repositoryWith("echo one > file");
const agents = {
  shell: { type: "command" },
  coder: { type: "command", repository: { url: upstream.url }, sandbox: { retainCheckpoints: 1 } },
};

let server: Server;
const { send, ok, settled } = companyOf(() => server);
const refusal = async (...call: Parameters<typeof send>) => {
  const { status, body } = await send(...call);
  return `${status} ${body.error}: ${body.message}`;
};

describe("with no model key", () => {
  beforeAll(async () => {
    const products = [{ id: "shop", name: "Shop", executor: "coder", routines: [] }];
    server = await Server.on("postgres", { agents, company: { products } });
  });
  afterAll(() => server.end());

  const addTask = (description: string) => ok("POST", "/tasks", { product_id: "shop", title: "Do it", description });
  const accept = async (description: string) => ok("POST", `/tasks/${(await addTask(description)).task_id}/accept`);
  const patch = async ({ patch_url }: { patch_url: string }) => (await server.fetch(patch_url)).text();

  test("products and tasks keep their text, and refuse what is wrong", async () => {
    const product = await ok("POST", "/products", { id: "odd", name: ODD, purpose: ODD });
    const { task_id } = await ok("POST", "/tasks", { product_id: "odd", title: ODD, description: ODD });
    await ok("PATCH", "/products/odd", { status_note: ODD });
    expect(await ok("GET", "/products")).toMatchObject([
      { product_id: "odd", name: ODD, purpose: ODD, status_note: ODD, task_counts: { backlog: 1, done: 0 } },
      { id: "shop", name: "Shop", executor: "coder" },
    ]);
    expect(await ok("GET", "/tasks?product_id=odd&status=backlog")).toMatchObject([{ title: ODD, description: ODD }]);

    expect(await refusal("POST", "/products", { id: product.id })).toMatch(/^409 ProductExists/);
    expect(await refusal("POST", "/products", { id: "a/b" })).toMatch(/^422.*id: an id is letters/);
    expect(await refusal("PATCH", "/products/odd", { executor: PM })).toMatch(/^422.*not a coding agent.*shell, coder/);
    expect(await refusal("GET", "/products/%00")).toMatch(/^404 ProductNotFound/);
    expect(await refusal("POST", "/tasks", { product_id: "none", title: "x" })).toMatch(/^404 ProductNotFound/);
    expect(await refusal("POST", "/tasks", { product_id: "odd", titel: "x" })).toMatch(/Did you mean "title"/);
    expect(await refusal("POST", `/tasks/${task_id}/accept`)).toMatch(/^409.*has no executor/);
    expect(await refusal("GET", `/tasks/${task_id}/patch`)).toMatch(/^409 TaskHasNoPatch/);
    for (const status of ["in_progress", "in_review", "done"]) {
      expect(await refusal("PATCH", `/tasks/${task_id}`, { status })).toMatch(/^409 InvalidTransition/);
    }
    for (const status of ["ready", "cancelled", "backlog"]) {
      expect(await ok("PATCH", `/tasks/${task_id}`, { status })).toMatchObject({ status, title: ODD });
    }
    expect(await refusal("DELETE", "/products/odd")).toMatch(/^409 ProductNotEmpty/);
    await ok("DELETE", `/tasks/${task_id}`);
    await ok("DELETE", "/products/odd");
    expect(await ok("GET", "/products")).toHaveLength(1);
  });

  test("an accepted task gets a patch, which outlasts retention until the task is deleted", async () => {
    const { task_id } = await addTask("echo two > file");
    const accepts = await Promise.all([1, 2, 3].map(() => send("POST", `/tasks/${task_id}/accept`)));
    expect(accepts.map(({ status }) => status).sort()).toEqual([200, 409, 409]);
    const first = await settled({ task_id });
    expect([first.status, await patch(first)]).toEqual(["in_review", expect.stringContaining("-one\n+two\n")]);

    await ok("POST", `/tasks/${task_id}/revise`, { feedback: "echo broken > file; exit 3" });
    expect(await settled(first)).toMatchObject({
      status: "in_review",
      checkpoint_id: first.checkpoint_id,
      error: { error: expect.any(String) },
    });
    await ok("POST", `/tasks/${task_id}/revise`, { feedback: "echo three > file" });
    const revised = await settled(first);
    expect(revised).toMatchObject({ status: "in_review", thread_id: first.thread_id, error: null });

    await server.turn(first.thread_id, "coder", "echo four > file");
    await server.fetch("/storage/gc", { json: {} }).then((response) => response.text());
    expect(await server.file(first, "repository/file")).toBe(410);
    const done = await ok("PATCH", `/tasks/${task_id}`, { status: "done" });
    expect(sh(upstream.path, "git apply; cat file; git checkout -q .", await patch(done))).toBe("three");
    await expect(server.client.threads.delete(first.thread_id)).rejects.toMatchObject({ status: 409 });
    await ok("DELETE", `/tasks/${task_id}`);
    await server.client.threads.delete(first.thread_id);
  });

  test("a task whose run fails or whose thread goes is ready again, and cancelling one stops its run", async () => {
    const [failing, cancelled, orphaned] = await Promise.all(["exit 7", "sleep 600", "sleep 600"].map(accept));
    const error = { message: expect.stringContaining("7") };
    expect(await settled(failing)).toMatchObject({ status: "ready", patch_url: null, error });
    expect(await refusal("DELETE", `/tasks/${cancelled.task_id}`)).toMatch(/^409 InvalidTransition/);
    await ok("PATCH", `/tasks/${cancelled.task_id}`, { status: "cancelled" });
    expect([(await server.ended(cancelled)).status, (await settled(cancelled)).status]).toEqual([
      "interrupted",
      "cancelled",
    ]);
    await server.client.threads.delete(orphaned.thread_id);
    expect(await settled(orphaned)).toMatchObject({ status: "ready", thread_id: null, run_id: null });
  });

  test("a routine is triggered, paused, resumed and scheduled, and has a history", async () => {
    const fields = { product_id: "shop", name: ODD, executor: "shell", instructions: "echo routine" };
    const routine = await ok("POST", "/routines", fields);
    const path = `/routines/${routine.routine_id}`;
    expect(routine).toMatchObject({ ...fields, cron: null, paused: false, next_run_date: null, last_run: null });
    expect(await refusal("POST", "/routines", fields)).toMatch(/^409 RoutineExists/);
    expect(await server.client.crons.count()).toBe(0);

    expect(await ok("POST", `${path}/pause`)).toMatchObject({ paused: true });
    const triggered = await server.ended(await ok("POST", `${path}/trigger`));
    expect(triggered).toMatchObject({ reply: "routine\n", metadata: { routine_id: routine.routine_id } });
    expect(await ok("PATCH", path, { cron: "* * * * * *" })).toMatchObject({ paused: true, next_run_date: null });
    await expect(server.client.crons.delete(routine.routine_id)).rejects.toMatchObject({ status: 409 });
    await ok("POST", `${path}/resume`);
    await until(async () => (await ok("GET", `${path}/runs`)).length > 1);
    const { last_run } = await ok("PATCH", path, { cron: null });
    const history = await ok("GET", `${path}/runs`);
    expect([history[0].run_id, history.at(-1).run_id]).toEqual([last_run.run_id, triggered.run_id]);
    await ok("DELETE", path);
    expect(await refusal("POST", `${path}/trigger`)).toMatch(/^404 RoutineNotFound/);
  });

  test("a routine outlives its assistant, and takes another", async () => {
    const { assistant_id } = await server.client.assistants.create({ graphId: "shell" });
    const fields = { product_id: "shop", name: "orphan", executor: assistant_id, instructions: "echo back" };
    const path = `/routines/${(await ok("POST", "/routines", fields)).routine_id}`;
    await server.client.assistants.delete(assistant_id);
    expect(await refusal("POST", `${path}/trigger`)).toMatch(/^422 InvalidExecutor/);
    await ok("POST", `${path}/pause`);
    await ok("PATCH", path, { executor: "shell" });
    expect((await server.ended(await ok("POST", `${path}/trigger`))).reply).toBe("back\n");
    await ok("DELETE", path);
  });

  test("tidemark routines", async () => {
    const routines = (...args: string[]) => tidemark(["routines", ...args, "--url", server.url]);
    const create = ["create", "nightly", "--product", "shop", "--executor", "shell", "--instructions", "echo said"];
    const refused = await routines(...create, "--cron", "at night");
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('The schedule "at night"') });
    const created = await routines(...create, "--cron", "0 2 1 1 *", "--timezone", "Europe/Paris");
    expect(created.stdout).toMatch(/Schedule: +0 2 1 1 \* \(Europe\/Paris\)\nNext run: +\d{4}-01-01T01:00/);
    expect(await routines("trigger", "nightly", "--wait")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("\nsaid\n"),
    });
    await Promise.all([routines("pause", "nightly"), routines("update", "nightly", "--no-cron")]);
    const [listed, runs] = await Promise.all([routines("ls"), routines("runs", "nightly", "--json")]);
    expect(listed.stdout).toMatch(/shop +nightly +shell +on demand +paused +success\n/);
    expect(JSON.parse(runs.stdout)).toMatchObject([{ status: "success" }]);
    await routines("rm", "nightly");
    expect(await ok("GET", "/routines")).toEqual([]);
  });

  test("a manager's run fails, and says which key it needs", async () => {
    const { status, values } = await server.turn(await server.thread(), PM, "Hello");
    expect([status, JSON.stringify(values)]).toEqual(["error", expect.stringContaining("ANTHROPIC_API_KEY")]);
  });

  test("no assistant can claim a manager's id", () => expectReserved());
});

async function expectReserved() {
  for (const id of [PM, OS]) {
    for (const claim of [{ assistant_id: id }, { name: id }, { graph_id: id }]) {
      expect((await server.fetch("/assistants", { json: { graph_id: "shell", ...claim } })).status).toBe(409);
    }
  }
}

describe("the configuration", () => {
  const routine = (name: string, more = {}) => ({
    name,
    executor: PM,
    instructions: "Look.",
    cron: "0 2 1 1 *",
    ...more,
  });
  const declaring = (routines: object[], more = {}) => ({
    agents,
    company: { products: [{ id: "shop", executor: "coder", purpose: "Sell.", routines, ...more }] },
  });

  test("is applied once by replicas that start together, and later edits, pauses and deletions stay", async () => {
    const { args } = await sharedStorage();
    const first = declaring(["edited", "deleted", "old", "withdrawn"].map((name) => routine(name)));
    const replicas = await Promise.all([1, 2].map(() => Server.start(first, { args })));
    [server] = replicas;
    const [deleted, edited, old, withdrawn, ...others] = await ok("GET", "/routines");
    expect(others).toEqual([]);
    await ok("PATCH", `/routines/${edited.routine_id}`, { name: "renamed", instructions: "Mine.", paused: true });
    await ok("DELETE", `/routines/${deleted.routine_id}`);
    await ok("PATCH", `/routines/${old.routine_id}`, { name: "new" });
    await ok("PATCH", "/products/shop", { purpose: "Mine." });
    await Promise.all(replicas.map((replica) => replica.end()));

    const second = declaring([routine("edited", { cron: "0 3 1 1 *" }), routine("deleted"), routine("new")], {
      name: "New",
    });
    server = await Server.start(second, { args });
    expect(await ok("GET", "/routines")).toMatchObject([
      { routine_id: old.routine_id, name: "new", paused: false },
      { routine_id: edited.routine_id, name: "renamed", instructions: "Mine.", paused: true, cron: "0 3 1 1 *" },
      { routine_id: withdrawn.routine_id, paused: true },
    ]);
    expect(await ok("GET", "/products/shop")).toMatchObject({ name: "New", purpose: "Mine." });
    await server.end();

    server = await Server.start({ agents }, { args });
    expect(await refusal("GET", "/routines")).toMatch(/^404 CompanyOff/);
    expect((await server.fetch(`/assistants/${PM}`)).status).toBe(404);
    await expectReserved();
    await server.end();
  });

  test.each([
    [{ agents: { [PM]: agents.shell } }, /agents.*product-manager-internal.*reserved/],
    [{ graphs: { [OS]: "./graph.ts:graph" } }, /graphs.*os-manager-internal.*reserved/],
    [declaring([routine("a"), routine("a")]), /routines\[1\]\.name: "a" is given twice/],
    [declaring([routine("a", { cron: "at night" })]), /company\.products\[0\]\.routines\[0\]: The schedule "at night"/],
  ])("is refused with exit code 2: %#", async (config, message) => {
    const { args } = await sharedStorage();
    const { code, stderr } = await tidemark(["serve", "--config", writeConfig(config), "--port", "0", ...args]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  });
});
