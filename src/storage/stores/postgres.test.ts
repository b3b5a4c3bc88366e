import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, digestOf, putRandom } from "../../../test/support/objects.js";
import { startPgBouncer } from "../../../test/support/pgbouncer.js";
import { createDatabase, queryOnce, startPostgres } from "../../../test/support/postgres.js";
import { CheckpointDamaged, CheckpointStoreUnavailable, ConfigurationError } from "../../platform/errors.js";
import { PostgresCheckpointStore, type PostgresCheckpointStoreOptions } from "./postgres.js";
import { CHUNK_BYTES } from "./postgres-schema.js";

function storeFor(options: PostgresCheckpointStoreOptions): PostgresCheckpointStore {
  const store = new PostgresCheckpointStore(options);
  onTestFinished(() => store.close());
  return store;
}

async function fresh() {
  const url = await createDatabase();
  const chunks = async () => (await queryOnce(url, "SELECT 1 FROM tidemark_objects.chunks")).length;
  return { url, store: storeFor({ url }), chunks };
}

/** Holds a lock, and tells when a number of the store's statements wait. */
async function hold(url: string, lock: string) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  await client.query(`BEGIN; ${lock}`);
  const waiters = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
  return {
    waiters,
    untilWaiting: (count: number) => vi.waitUntil(async () => (await queryOnce(url, waiters)).length === count, 60_000),
    release: () => client.end(),
  };
}

test("stores equal bytes once, until their last key goes", async () => {
  const { store, chunks } = await fresh();
  const { key, bytes, sha256 } = await putRandom(store, 2 * CHUNK_BYTES + 1);
  await store.put("second", bytes, sha256);
  expect(await chunks()).toBe(3);
  await store.delete([key]);
  expect(await chunks()).toBe(3);
  await store.delete(["second"]);
  expect(await chunks()).toBe(0);
});

test.each([
  ["put", "delete"],
  ["delete", "put"],
] as const)("a %s and then a %s of the same content, both in flight, lose nothing", async (...order) => {
  const { url, store } = await fresh();
  // A default that would hide the other transaction's commit, if the store relied on it.
  const database = new URL(url).pathname.slice(1);
  await queryOnce(url, `ALTER DATABASE ${database} SET default_transaction_isolation = 'repeatable read'`);
  const { key, bytes, sha256 } = await putRandom(store, 1000);
  const operations = { put: () => store.put("new", bytes, sha256), delete: () => store.delete([key]) };
  const lock = await hold(url, "LOCK tidemark_objects.objects IN SHARE MODE");
  const running: Promise<void>[] = [];
  for (const name of order) await lock.untilWaiting(running.push(operations[name]()));
  await lock.release();
  await Promise.all(running);
  expect(await store.get("new")).toEqual(bytes);
  expect(await store.head(key)).toBeUndefined();
});

test.each([
  [
    "a changed chunk",
    "UPDATE tidemark_objects.chunks SET data = set_byte(data, 9, get_byte(data, 9) # 1) WHERE position = 1",
  ],
  ["a lost chunk", "DELETE FROM tidemark_objects.chunks WHERE position = 1"],
  [
    "a chunk in another's place",
    `UPDATE tidemark_objects.chunks SET (data, checksum) = (SELECT data, checksum FROM tidemark_objects.chunks WHERE position = 0)
     WHERE position = 1`,
  ],
])("%s fails only the reads that need it, and a put repairs it", async (_damage, statement) => {
  const { url, store } = await fresh();
  const { key, bytes, sha256 } = await putRandom(store, 3 * CHUNK_BYTES);
  await queryOnce(url, statement);
  await expect(store.get(key)).rejects.toThrow(CheckpointDamaged);
  await expect(store.get(key, { offset: CHUNK_BYTES + 500, length: 1 })).rejects.toThrow(/chunk 1/);
  expect(await store.get(key, { offset: CHUNK_BYTES - 9, length: 9 })).toEqual(
    bytes.subarray(CHUNK_BYTES - 9, CHUNK_BYTES),
  );
  await store.put(key, bytes, sha256);
  expect(digestOf(await store.get(key))).toBe(sha256);
});

test("head shows a lost chunk", async () => {
  const { url, store } = await fresh();
  const { key } = await putRandom(store, CHUNK_BYTES + 5);
  await queryOnce(url, "DELETE FROM tidemark_objects.chunks WHERE position = 0");
  expect((await store.head(key))?.size).toBe(5);
});

test("bytes with another's digest are refused", async () => {
  const { store } = await fresh();
  const { key, bytes, sha256 } = await putRandom(store, 10);
  await expect(store.put("other", Buffer.alloc(10), sha256)).rejects.toThrow(/do not match their digest/);
  expect(await store.get(key)).toEqual(bytes);
});

test("a sweep frees the content that a rewritten key left", async () => {
  const { store, chunks } = await fresh();
  const { key } = await putRandom(store, 700);
  const other = await putRandom(store, 10);
  await store.put(key, other.bytes, other.sha256);
  expect(await store.sweep(new Date())).toBe(700);
  expect(await chunks()).toBe(1);
});

test("a borrowed pool gives only the chunks needed, keeps half its connections and stays open", async () => {
  const url = await createDatabase();
  const pool = new pg.Pool({ connectionString: url, max: 4 });
  onTestFinished(() => pool.end());
  const sockets: { bytesRead: number }[] = [];
  pool.on("connect", (client) => sockets.push((client as unknown as pg.Client).connection.stream as never));
  const received = () => sockets.reduce((sum, { bytesRead }) => sum + bytesRead, 0);
  const store = storeFor({ pool });

  const [{ key }] = await Promise.all([
    putRandom(store, 20 * CHUNK_BYTES),
    ...[1, 2, 3, 4, 5].map((n) => putRandom(store, n)),
  ]);
  expect(sockets.length).toBeLessThanOrEqual(2);
  const before = received();
  await store.get(key, { offset: 7 * CHUNK_BYTES, length: CHUNK_BYTES });
  // Bytes travel as hex.
  expect(Math.round((received() - before) / 2 / CHUNK_BYTES)).toBe(1);
  await store.close();
  expect((await pool.query("SELECT 1 AS one")).rows).toEqual([{ one: 1 }]);
});

test("many stores start at once and work through PgBouncer in transaction mode", async () => {
  const bouncer = await startPgBouncer(await createDatabase(), 4);
  onTestFinished(() => bouncer.stop());
  const stores = Array.from({ length: 8 }, () => storeFor({ url: bouncer.url }));
  await Promise.all(
    stores.map(async (store) => {
      await store.open();
      const { key, sha256 } = await putRandom(store, 17 * CHUNK_BYTES);
      expect(digestOf(await store.get(key))).toBe(sha256);
      await store.delete([key]);
    }),
  );
  expect(await collect(storeFor({ url: bouncer.url }).list(""))).toEqual([]);
});

test("a put whose connection is cut in mid-transaction is made again", async () => {
  const { url, store } = await fresh();
  await store.open();
  const lock = await hold(url, "LOCK tidemark_objects.objects IN SHARE MODE");
  const putting = putRandom(store, 1000);
  await lock.untilWaiting(1);
  await queryOnce(url, `SELECT pg_terminate_backend(pid) FROM (${lock.waiters}) AS waiters`);
  await lock.release();
  const { key, bytes } = await putting;
  expect(await store.get(key)).toEqual(bytes);
});

test("a put survives a crash of a server that commits lazily, and the store outlives the outage", async () => {
  const server = await startPostgres({ synchronous_commit: "off", wal_writer_delay: "10s" });
  onTestFinished(() => server.crash());
  const store = storeFor({ url: server.url });
  const { key, bytes } = await putRandom(store, 1000);
  await server.crash();
  await expect(store.get(key)).rejects.toThrow(CheckpointStoreUnavailable);
  await server.restart();
  expect(await store.get(key)).toEqual(bytes);
});

test("gives up on a server that never answers, and on a statement that never ends", async () => {
  const silent = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  await once(silent, "listening");
  onTestFinished(() => void silent.close());
  const hung = storeFor({
    url: `postgres://user@127.0.0.1:${(silent.address() as AddressInfo).port}/db`,
    timeoutMs: 50,
  });
  await expect(hung.head("a")).rejects.toThrow(CheckpointStoreUnavailable);

  const { url, store } = await fresh();
  await store.open();
  const lock = await hold(url, "LOCK tidemark_objects.objects");
  await expect(storeFor({ url, timeoutMs: 200 }).get("a")).rejects.toThrow(CheckpointStoreUnavailable);
  await lock.release();
});

test("names a wrong password, database or privilege without showing the password", async () => {
  const url = new URL(await createDatabase());
  const role = `role_${url.pathname.slice(1)}`;
  await queryOnce(url.href, `CREATE ROLE ${role} LOGIN PASSWORD 'sesame'`);
  const limited = `postgres://${role}:sesame@${url.host}${url.pathname}`;
  for (const [wrong, cause] of [
    [limited.replace("sesame", "sesame2"), /password authentication failed/],
    [`${limited}_absent`, /does not exist/],
    [limited, /permission denied/],
  ] as const) {
    const error = await storeFor({ url: wrong })
      .open()
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(cause);
    expect(error.message).not.toContain("sesame");
  }
  await queryOnce(url.href, `CREATE SCHEMA tidemark_objects AUTHORIZATION ${role}`);
  await expect(storeFor({ url: limited }).open()).resolves.toBeUndefined();
});

test("refuses a schema from a newer version", async () => {
  const { url, store } = await fresh();
  await store.open();
  await queryOnce(url, "INSERT INTO tidemark_objects.migrations VALUES (99)");
  await expect(storeFor({ url }).head("a")).rejects.toThrow(/schema version 99.*Upgrade/);
});
