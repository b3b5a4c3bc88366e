import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { caller, databaseOf, keyOf, keysFor, placesOf } from "../auth/callers.js";
import { PIXEL } from "../support/pixel.js";
import { queryOnce } from "../support/postgres.js";
import { killServers, Server, say } from "../support/server.js";
import { until } from "../support/until.js";

const IMAGE = { type: "image", mimeType: "image/png", data: PIXEL };
const PAGE = "<script>alert(1)</script>";
const COUNT_BYTES = { type: "text", text: "cat $TIDEMARK_ATTACHMENTS | wc -c" };
const PIXEL_BYTES = `${atob(PIXEL).length}\n`;

const calls = [];
const receiver = createServer(async (request, response) => {
  calls.push(await json(request));
  response.end();
});
let server: Server;
let receiverAt: string;
const as = (name: string, headers = {}) => caller(() => server, { "x-api-key": keyOf(name), ...headers });
const alice = as("alice");

beforeAll(async () => {
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  receiverAt = `127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  server = await Server.on("postgres", {
    agents: { shell: { type: "command" } },
    auth: {
      keys: keysFor({
        alice: {},
        bob: { groups: ["team"] },
        carl: { groups: ["team"] },
        olive: { roles: ["operator"] },
      }),
    },
    http: { mount_prefix: "/api" },
    webhooks: { allow: [receiverAt] },
  });
});
afterAll(() => {
  killServers();
  receiver.close();
});

const inputWith = (...blocks: object[]) => ({ messages: [{ role: "user", content: [COUNT_BYTES, ...blocks] }] });
const sql = (text: string, ...values: unknown[]) => queryOnce(databaseOf(server), text, values);
const statusOf = async (url: string) => (await fetch(url)).status;
const base64At = async (url: string) => Buffer.from(await (await fetch(url)).arrayBuffer()).toString("base64");
const grantOf = (link: string) =>
  JSON.parse(Buffer.from(new URL(link).searchParams.get("token").split(".")[0], "base64url").toString());
const linkIn = async (thread: string, who = alice) =>
  (await who.ok(`GET /threads/${thread}/state`)).values.messages[0].content[1].url;

async function threadWith(blocks: object[], options = {}) {
  return alice.turn(await alice.thread(), "shell", { input: inputWith(...blocks), ...options });
}

test("an image is stored once, and all that shows it has a link, but a webhook the image itself", async () => {
  const { thread_id, run_id } = await threadWith([IMAGE, IMAGE], { webhook: `http://${receiverAt}/` });
  const thread = `/threads/${thread_id}`;
  const answers = await Promise.all([
    ...["", "/state", "/runs", `/runs/${run_id}/join`].map((route) => alice.fetch(`GET ${thread}${route}`)),
    alice.fetch(`GET ${thread}/runs/${run_id}/stream?last_event_id=-1`),
    alice.fetch(`POST ${thread}/history`, {}),
    alice.fetch(`POST ${thread}/commands`, { id: 1, method: "state.get" }),
    alice.fetch("POST /threads/search", { ids: [thread_id] }),
  ]);
  for (const answer of answers) {
    const text = await answer.text();
    expect(text, answer.url).toContain(`"mimeType":"image/png","url":"${server.url}/api${thread}/attachments/`);
    expect(text, answer.url).not.toMatch(/iVBOR|attachment:/);
  }
  expect(await base64At(await linkIn(thread_id))).toBe(PIXEL);
  expect(await placesOf([server], PIXEL)).toEqual([]);
  expect(await sql("SELECT FROM tidemark.attachments WHERE thread_id = $1", thread_id)).toHaveLength(1);
  const { values, kwargs } = await until(() => calls[0]);
  expect(kwargs.input.messages[0].content[1].url).toBe(`data:image/png;base64,${PIXEL}`);
  expect(values.messages[0].content[1].url).toBe(`data:image/png;base64,${PIXEL}`);

  const proxied = as("alice", {
    "x-forwarded-proto": "https",
    "x-forwarded-host": "a.test",
    "x-forwarded-prefix": "/b",
  });
  expect(await linkIn(thread_id, proxied)).toContain(`https://a.test/b${thread}/attachments/`);
});

test("what is no picture is served as a file that cannot run, whatever it is called", async () => {
  const { thread_id } = await threadWith([{ ...IMAGE, mimeType: "text/html", filename: "a.html", data: btoa(PAGE) }]);
  const response = await fetch(await linkIn(thread_id));
  expect(Object.fromEntries(response.headers)).toMatchObject({
    "content-type": "application/octet-stream",
    "content-disposition": "attachment; filename*=UTF-8''a.html",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; sandbox",
  });
  expect(await response.text()).toBe(PAGE);
});

test("a link opens one attachment, and ends with its time, its share, its user's access or its thread", async () => {
  const { thread_id, values } = await threadWith([IMAGE, { type: "file", data: btoa(PAGE) }]);
  await alice.ok(`PUT /threads/${thread_id}/shares/team`, { access: "read" });
  const [own, bobs, carls] = await Promise.all([alice, as("bob"), as("carl")].map((who) => linkIn(thread_id, who)));
  expect(await Promise.all([own, bobs, carls].map(statusOf))).toEqual([200, 200, 200]);

  // Nothing but the link remembers the groups of a user who signed in with a token.
  const [found] = await as("bob").ok("POST /threads/search", { ids: [thread_id] });
  expect(grantOf(found.values.messages[0].content[1].url)[1].groups).toEqual(["team"]);

  const [path, query] = own.split("?");
  const otherPath = values.messages[0].content[2].url.split("?")[0];
  expect(await Promise.all([path, `${own}x`, `${otherPath}?${query}`].map(statusOf))).toEqual([401, 401, 401]);

  const [expiresAt, user] = grantOf(own);
  expect(expiresAt).toBeLessThanOrEqual(Date.now() + 2 * 3_600_000);
  const [{ link_key }] = await sql("SELECT link_key FROM tidemark.installation");
  const expiring = (at: number) => {
    const grant = Buffer.from(JSON.stringify([at, user])).toString("base64url");
    const signed = JSON.stringify([thread_id, path.split("/").at(-1), grant]);
    return `${path}?token=${grant}.${createHmac("sha256", link_key).update(signed).digest("base64url")}`;
  };
  expect(await Promise.all([expiresAt, 1].map(expiring).map(statusOf))).toEqual([200, 401]);

  await as("olive").ok("PUT /revocations/carl", {});
  expect(await Promise.all([bobs, carls].map(statusOf))).toEqual([200, 401]);
  await alice.ok(`DELETE /threads/${thread_id}/shares/team`);
  expect(await Promise.all([own, bobs].map(statusOf))).toEqual([200, 404]);
  await alice.ok(`DELETE /threads/${thread_id}`);
  expect(await statusOf(own)).toBe(404);
  expect(await sql("SELECT FROM tidemark.attachments WHERE thread_id = $1", thread_id)).toEqual([]);
});

test("a message can be sent again, to its own thread with any link and to another with one that works", async () => {
  const { thread_id, values } = await threadWith([IMAGE]);
  const [, block] = values.messages[0].content;
  const stale = { ...block, url: `${block.url}x` };
  const reply = async (who: typeof alice, thread: string, sent: object) =>
    (await who.turn(thread, "shell", { input: inputWith(sent) })).values.messages.at(-1).content;
  const bob = as("bob");
  expect(await reply(alice, thread_id, stale)).toBe(PIXEL_BYTES);
  expect(await reply(bob, await bob.thread(), block)).toBe(PIXEL_BYTES);
  for (const thread of [await bob.thread(), thread_id])
    await expect(reply(bob, thread, stale)).rejects.toThrow(/422.*no longer works/);
  const cron = { assistant_id: "shell", schedule: "0 0 1 1 *", input: inputWith(block) };
  expect(await alice.refusal("POST /runs/crons", cron)).toMatch(/^422.*outlives a link/);
});

test("a fork has those of its own messages, and a rollback takes its run's", async () => {
  const { thread_id } = await threadWith([IMAGE]);
  const count = async (thread: string) =>
    (await sql("SELECT FROM tidemark.attachments WHERE thread_id = $1", thread)).length;
  const input = inputWith({ type: "file", data: btoa(PAGE) });
  const later = await alice.ok(`POST /threads/${thread_id}/runs`, { assistant_id: "shell", input, after_seconds: 600 });
  const { thread_id: fork } = await alice.ok(`POST /threads/${thread_id}/copy`, {});
  expect([await count(thread_id), await count(fork)]).toEqual([2, 1]);
  await alice.ok(`POST /threads/${thread_id}/runs/${later.run_id}/cancel?action=rollback&wait=1`, {});
  expect(await count(thread_id)).toBe(1);
  await alice.ok(`DELETE /threads/${thread_id}`);
  await alice.ok("POST /threads/prune", { thread_ids: [fork], strategy: "keep_latest" });
  expect(await base64At(await linkIn(fork))).toBe(PIXEL);
});

test("an image that a state holds itself is shown as it is, until the next turn stores it apart", async () => {
  const thread = await alice.thread();
  const queued = { assistant_id: "shell", input: say("true"), after_seconds: 600 };
  const { run_id, kwargs } = await alice.ok(`POST /threads/${thread}/runs`, queued);
  // As release 0.1.0 queued it.
  const request = Buffer.from(JSON.stringify({ ...kwargs, input: inputWith(IMAGE) }));
  await sql("UPDATE tidemark.runs SET request = $2 WHERE run_id = $1", run_id, request);
  await alice.ok(`POST /threads/${thread}/runs/${run_id}/cancel?wait=1`, {});
  expect((await alice.ok(`GET /threads/${thread}/state`)).values.messages[0].content[1]).toEqual(IMAGE);
  const { values } = await alice.turn(thread, "shell", { input: say("cat attachments/*/* | wc -c") });
  expect(values.messages.at(-1).content).toBe(PIXEL_BYTES);
  expect(await base64At(values.messages[0].content[1].url)).toBe(PIXEL);
});

test("following a link counts against the rate of whom it was made for", async () => {
  const limits = { requestsPerSecond: 0.001, requestBurst: 2 };
  const limited = await Server.on("postgres", { agents: { shell: { type: "command" } }, limits });
  const waited = await limited.fetch("/runs/wait", { json: { assistant_id: "shell", input: inputWith(IMAGE) } });
  const { url } = (await waited.json()).messages[0].content[1];
  expect([await statusOf(url), await statusOf(url)]).toEqual([200, 429]);
});
