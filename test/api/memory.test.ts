import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Client } from "@langchain/langgraph-sdk";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createServer } from "../../src/index.js";
import { DIMS, embed } from "../support/embeddings.js";
import { temporaryFolder } from "../support/folders.js";
import { agentsFor, HARNESSES, TestModel } from "../support/harnesses.js";
import { notes } from "../support/memory-parts.js";
import { createDatabase, type PostgresServer, queryOnce, startPostgres } from "../support/postgres.js";
import { killServers, MAIN, Server, sharedStorage } from "../support/server.js";
import { until } from "../support/until.js";

const support = (file: string) => fileURLToPath(new URL(`../support/${file}`, import.meta.url));

let postgres: PostgresServer;
let server: Server;
const model = new TestModel();

beforeAll(async () => {
  const env = await model.start();
  postgres = await startPostgres({}, "pgvector");
  const config = {
    agents: {
      ...agentsFor(HARNESSES, { plain: {} }),
      reader: { type: "claude", memory: { namespace: ["handbook"], readOnly: true } },
    },
    graphs: { notes: support("memory-parts.ts:notes") },
    store: {
      index: { dims: DIMS, embed: support("embeddings.ts:embed"), fields: ["text"] },
      ttl: { default_ttl: 60, sweep_interval_minutes: 0.005 },
    },
  };
  server = await Server.start(config, { args: (await sharedStorage(postgres.url)).args, env });
}, 600_000);
afterAll(() => Promise.all([killServers(), model.endpoint.close(), postgres.crash()]));

describe("the SDK", () => {
  test("puts, gets, searches, lists and deletes", async () => {
    const { store } = server.client;
    await store.putItem(["sdk", "ann"], "a", { text: "my dog", stars: 5 });
    await store.putItem(["sdk", "ann"], "b", { text: "my soup", stars: 4 });
    await store.putItem(["sdk", "bob"], "c", { text: "a cat", stars: 1 });
    expect(await store.getItem(["sdk", "ann"], "a")).toMatchObject({
      namespace: ["sdk", "ann"],
      key: "a",
      value: { text: "my dog", stars: 5 },
      createdAt: expect.stringMatching(/^\d{4}-.*Z$/),
    });
    const { items } = await store.searchItems(["sdk"], { query: "pet", filter: { stars: { $gt: 3 } } });
    expect(items).toMatchObject([
      { key: "a", score: 1 },
      { key: "b", score: 0 },
    ]);
    await store.deleteItem(["sdk", "bob"], "c");
    expect(await store.getItem(["sdk", "bob"], "c")).toBeNull();
    expect(await store.listNamespaces({ prefix: ["sdk"], maxDepth: 2 })).toEqual({ namespaces: [["sdk", "ann"]] });
  });

  test("sets times to live, and the server sweeps", async () => {
    for (const [key, ttl] of Object.entries({ usual: undefined, kept: null, brief: 0.0001 })) {
      await server.client.store.putItem(["ttl"], key, {}, { ttl });
    }
    const stored = () =>
      queryOnce(postgres.url, "SELECT key, ttl::text FROM tidemark.memory_items WHERE namespace = 'ttl.' ORDER BY key");
    await until(async () => (await stored()).length === 2);
    expect(await stored()).toEqual([
      { key: "kept", ttl: null },
      { key: "usual", ttl: "01:00:00" },
    ]);
  });
});

const item = { namespace: ["n"], key: "k", value: {} };
test.each([
  ["PUT", "items", "namespace: must have a label", { ...item, namespace: [] }],
  ["PUT", "items", "namespace[0]: a label must not", { ...item, namespace: ["a.b"] }],
  ["PUT", "items", "key: is over the limit", { ...item, key: "é".repeat(501) }],
  ["PUT", "items", "value: must be an object", { ...item, value: [] }],
  ["PUT", "items", "value: is over the limit", { ...item, value: { a: "a".repeat(2 ** 20) } }],
  ["PUT", "items", "300 texts to embed", { ...item, value: { a: [...Array(300).keys()] }, index: ["a[*]"] }],
  ["PUT", "items", "ttl:", { ...item, ttl: -1 }],
  ["POST", "items/search", '"$regex" is no operator', { filter: { a: { $regex: "x" } } }],
  ["POST", "items/search", "$in takes a list", { filter: { a: { $in: 1 } } }],
  ["POST", "namespaces", "limit:", { limit: 5000 }],
])("%s /store/%s refuses with: %s", async (method, path, message, body) => {
  const response = await server.fetch(`/store/${path}`, { method, json: body });
  expect([response.status, (await response.json()).message]).toEqual([422, expect.stringContaining(message)]);
});

test("a graph recalls in one thread what it saved in another", async () => {
  const run = async (input) => server.client.runs.wait(await server.thread(), "notes", { input });
  for (const note of ["the night train", "a small dog"]) await run({ note });
  expect(await run({ query: "travel" })).toMatchObject({ found: "the night train" });
  expect((await server.client.store.searchItems(["notes"])).items).toHaveLength(2);
});

/** Has the agent make these calls one after another in a new thread, and returns the last result. */
async function use(agent: string, ...calls: [string, object][]) {
  model.script = ({ step, toolResults }) => {
    const [name, input] = calls[step] ?? [];
    return name ? { toolCalls: [{ name: `mcp__memory__${name}`, input }] } : toolResults.at(-1).content;
  };
  return (await server.turn(await server.thread(), agent, "Go")).reply;
}

test.each(HARNESSES.map(({ name }) => `${name}.plain`))(
  "a %s agent recalls in one thread what it saved in another",
  async (agent) => {
    await use(
      agent,
      ["save_memory", { key: "animal", content: `${agent} has a cat` }],
      ["save_memory", { key: "lunch", content: "likes soup" }],
      ["save_memory", { key: "wrong", content: "pet pet" }],
      ["delete_memory", { key: "wrong" }],
    );
    expect(await use(agent, ["search_memory", { query: "pet", limit: 1 }])).toContain(`${agent} has a cat`);
    const { items } = await server.client.store.searchItems(["memories"]);
    expect(items.map(({ key }) => key)).toEqual(["lunch", "animal"]);
  },
);

test("an agent sees only its own namespace, and a read-only one has no tool that writes", async () => {
  await server.client.store.putItem(["handbook"], "rule", { text: "no dogs" });
  await server.client.store.putItem(["private"], "diary", { text: "my dog" });
  expect(JSON.parse(await use("reader", ["search_memory", {}]))).toMatchObject([{ key: "rule" }]);
  const tools = model.last.body.tools.map(({ name }) => name);
  expect(tools.filter((name) => name.includes("memory"))).toEqual(["mcp__memory__search_memory"]);
});

test("the routes work where LangGraph is not installed", async () => {
  const module = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;
  const hook = `export const resolve = (name, context, next) => next(name.replace("@langchain/", "@absent/"), context);`;
  const hide = module(`import { register } from "node:module"; register(${JSON.stringify(module(hook))});`);
  const options = { main: MAIN, env: { NODE_OPTIONS: `--import=${hide}` } };
  const { client } = await Server.on("postgres", { agents: { shell: { type: "command" } } }, options);
  await client.store.putItem(["n"], "k", { a: 1 });
  expect((await client.store.searchItems(["n"], { filter: { a: 1 } })).items).toMatchObject([{ key: "k" }]);
});

describe("the store setting", () => {
  async function start(store, databaseUrl: string, env = {}) {
    const options = { databaseUrl, dataDir: temporaryFolder(), port: 0, log: "silent" as const, env };
    const started = await createServer({ graphs: { notes }, store }, options);
    onTestFinished(() => started.close());
    return new Client({ apiUrl: started.url, apiKey: null });
  }

  test("needs pgvector only for an index, without which a query ranks by its words", async () => {
    const url = new URL(await createDatabase());
    // This role may not add the extension, whether or not the server has it.
    const role = `owner_of_${url.pathname.slice(1)}`;
    await queryOnce(url.href, `CREATE ROLE ${role} LOGIN PASSWORD 'made-up'`);
    await queryOnce(url.href, `ALTER DATABASE ${url.pathname.slice(1)} OWNER TO ${role}`);
    Object.assign(url, { username: role, password: "made-up" });
    await expect(start({ index: { dims: DIMS, embed } }, url.href)).rejects.toMatchObject({
      name: "ConfigurationError",
      message: expect.stringContaining("store.index needs the PostgreSQL extension pgvector"),
    });
    const { store } = await start(undefined, url.href);
    for (const text of ["Run the tests with Vitest", "Use tabs"]) await store.putItem(["n"], text, { text });
    expect((await store.searchItems([], { query: "which TESTS?" })).items[0].key).toContain("Vitest");
  });

  test("takes a custom BaseStore, for the routes and for graphs", async () => {
    const client = await start({ path: support("memory-parts.ts:store") }, await createDatabase());
    expect(await client.store.getItem(["notes"], "old")).toMatchObject({ value: { text: "from before" } });
    const { thread_id } = await client.threads.create();
    expect(await client.runs.wait(thread_id, "notes", { input: { query: "any" } })).toMatchObject({
      found: "from before",
    });
  });

  test("takes an OpenAI model's name", async () => {
    const seen = [];
    const openAi = createHttpServer(async (request, response) => {
      const body = await json(request);
      seen.push({ url: request.url, authorization: request.headers.authorization, ...body });
      response.end(JSON.stringify({ data: embed(body.input).map((embedding, index) => ({ embedding, index })) }));
    });
    await once(openAi.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void openAi.close());
    const env = { OPENAI_BASE_URL: `http://127.0.0.1:${openAi.address().port}/v1`, OPENAI_API_KEY: "made-up" };
    const index = { dims: DIMS, embed: "openai:text-embedding-3-small" };
    const { store } = await start({ index }, await postgres.createDatabase(), env);
    await store.putItem(["n"], "k", { any: "cat" });
    expect((await store.searchItems([], { query: "pet" })).items).toMatchObject([{ score: 1 }]);
    expect(seen[0]).toEqual({
      url: "/v1/embeddings",
      authorization: "Bearer made-up",
      model: "text-embedding-3-small",
      input: ['{"any":"cat"}'],
      dimensions: DIMS,
    });
  });

  test.each([
    [{ indx: {} }, 'store.indx: unknown setting. Did you mean "index"?'],
    [{ index: { embed } }, "store.index.dims: must be"],
    [{ path: "./store.ts", ttl: {} }, "a custom store does its own"],
    [{ index: { dims: 3, embed: "olama:x" } }, 'Did you mean "ollama"?'],
    [{ index: { dims: 3, embed: "cohere:x" } }, "npm install @langchain/cohere"],
    [{ index: { dims: 3, embed: support("embeddings.ts:DIMS") } }, "neither a function nor an Embeddings object"],
  ])("%j is refused", async (store, message) => {
    await expect(start(store, postgres.url)).rejects.toThrow(message);
  });
});
