import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { DIMS, embed } from "../../../test/support/embeddings.js";
import { type PostgresServer, startPostgres } from "../../../test/support/postgres.js";
import type { Database } from "../../platform/db/database.js";
import { MIGRATIONS, migrate } from "../../platform/db/migrate.js";
import { PostgresDatabase } from "../../platform/db/postgres.js";
import { SILENT } from "../../platform/lifecycle/log.js";
import { LOCAL_USER } from "../../platform/principal.js";
import { loadEmbedder } from "./embedders.js";
import { Memory } from "./memory.js";
import { SqlMemory } from "./sql-memory.js";
import { VectorIndex } from "./vector-index.js";

let server: PostgresServer;
let db: Database;
let sent: string[];
beforeAll(async () => {
  server = await startPostgres({}, "pgvector");
  db = await PostgresDatabase.connect({ url: server.url, poolSize: 4, log: SILENT });
}, 600_000);
beforeEach(() => db.script("DROP SCHEMA IF EXISTS tidemark CASCADE"));
afterAll(async () => {
  await db.close();
  await server.crash();
});

const reversed = (texts) => embed(texts).map((vector) => vector.reverse());

/** As a server that starts. Every model is behind the same function, so only its vectors tell it from another. */
async function start(model = embed, { dims = DIMS, fields = ["text"] } = {}) {
  await migrate(db);
  sent = [];
  const embedder = async (texts) => {
    sent.push(...texts);
    return model(texts);
  };
  const loaded = await loadEmbedder(embedder, dims, { directory: ".", env: {} });
  const backend = new SqlMemory(db, {}, await VectorIndex.open(db, { dims, fields, ...loaded }));
  const memory = new Memory(backend);
  return {
    reembed: () => backend.reembed(new AbortController().signal),
    put: (key, value, index?) => memory.put(LOCAL_USER, { namespace: [key], key, value, index }),
    async scores(query, prefix = []) {
      const items = await memory.search(LOCAL_USER, { query, prefix });
      return Object.fromEntries(items.map(({ key, score }) => [key, score]));
    },
  };
}

async function fill() {
  const store = await start();
  await store.put("plain", { text: "cat", title: "train" });
  await store.put("own", { text: "soup", note: "dog" }, ["note"]);
  await store.put("secret", { text: "private cat" }, false);
  return store;
}

test.each([
  ["model", reversed, {}, 1],
  ["dimensions", (texts) => embed(texts).map((vector) => [0, ...vector]), { dims: DIMS + 1 }, 1],
  ["fields", embed, { fields: ["title"] }, 0],
])(
  "the first search after a change of %s has new vectors, of each item's own fields",
  async (_, model, index, plain) => {
    await fill();
    const store = await start(model, index);
    expect(await store.scores("pet")).toEqual({ plain, own: 1, secret: undefined });
    expect(sent).not.toContain("private cat");
  },
);

test("a restart with the same embedder checks a few items and embeds none again", async () => {
  const before = await start();
  for (let n = 0; n < 40; n++) await before.put(`k${n}`, { text: `cat ${n}` });
  await (await start(reversed)).reembed();
  expect(new Set(sent).size).toBe(40);
  await (await start(reversed)).reembed();
  expect(sent).toHaveLength(8);
});

test("replicas with different embedders never use each other's vectors", async () => {
  const [old, fresh] = [await fill(), await start(reversed)];
  await fresh.put("new", { text: "dog" });
  for (const store of [old, fresh, old]) expect(await store.scores("pet")).toMatchObject({ plain: 1, new: 1 });
});

test("an item that cannot be embedded is named, and holds up only the searches that cover it", async () => {
  await migrate(db);
  const unindexed = new Memory(new SqlMemory(db, {}));
  for (const text of ["break", "cat"])
    await unindexed.put(LOCAL_USER, { namespace: [text], key: text, value: { text } });
  const store = await start();
  const refusal = { name: "IndexIncomplete", message: expect.stringContaining('"break.break"') };
  await expect(store.scores("pet")).rejects.toMatchObject(refusal);
  expect(await store.scores("pet", ["cat"])).toEqual({ cat: 1 });
});

test.each([
  ["the same embedder", embed],
  ["another embedder", reversed],
])("items stored with no record of their embedder or fields are found by %s", async (_, model) => {
  await migrate(db, MIGRATIONS.slice(0, 11));
  await db.script(`
    INSERT INTO tidemark.memory_items (owner, namespace, key, value) VALUES
      ('local', 'n.', 'plain', '{"text": "cat", "card": "private"}'),
      ('local', 'n.', 'own', '{"content": "dog"}'),
      ('local', 'n.', 'secret', '{"text": "private"}');
    INSERT INTO tidemark.memory_vectors VALUES (1, 1, '{1,0,0}'), (2, 1, '{1,0,0}')`);
  expect(await (await start(model)).scores("pet")).toEqual({ plain: 1, own: 1, secret: undefined });
  expect(sent).not.toContain("private");
});

test("the fields of such an item's put are recovered from its vectors", async () => {
  await migrate(db, MIGRATIONS.slice(0, 11));
  await db.script(`
    INSERT INTO tidemark.memory_items (owner, namespace, key, value) VALUES ('local', 'n.', 'k', '{"a": "soup", "b": ["dog"]}');
    INSERT INTO tidemark.memory_vectors VALUES (1, 1, '{1,0,0}')`);
  for (const model of [embed, reversed])
    expect(await (await start(model, { fields: ["$"] })).scores("pet")).toEqual({ k: 1 });
});
