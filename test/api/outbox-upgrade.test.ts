import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { emptyCheckpoint, MemorySaver } from "@langchain/langgraph-checkpoint";
import { expect, onTestFinished, test } from "vitest";
import { createServer } from "../../dist/index.js";
import { toBytes } from "../../src/platform/db/lossless.js";
import { MIGRATIONS, migrate } from "../../src/platform/db/migrate.js";
import { PostgresDatabase } from "../../src/platform/db/postgres.js";
import { SILENT } from "../../src/platform/lifecycle/log.js";
import { LOCAL_USER } from "../../src/platform/principal.js";
import { temporaryFolder } from "../support/folders.js";
import { createDatabase } from "../support/postgres.js";
import { GRAPHS } from "../support/server.js";
import { until } from "../support/until.js";

test("webhooks and deletions that were owed before there was an outbox are carried out", async () => {
  const received = new Map<unknown, unknown>();
  const receiver = createHttpServer(async (request, response) => {
    received.set(request.headers["webhook-id"], await json(request));
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void receiver.close());
  const host = `127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  const address = `http://${host}/`;

  const databaseUrl = await createDatabase();
  const db = await PostgresDatabase.connect({ url: databaseUrl, poolSize: 1, log: SILENT });
  onTestFinished(() => db.close());
  const { owner } = LOCAL_USER;
  const checkpointer = new MemorySaver();
  const oweCall = async (status: string): Promise<string> => {
    const runId = randomUUID();
    const content = toBytes({ address, checkpointId: null, payload: { status } });
    const sql = "INSERT INTO tidemark.webhook_calls (run_id, thread_id, owner, content) VALUES ($1, $2, $3, $4)";
    await db.query(sql, [runId, randomUUID(), owner, content]);
    return runId;
  };
  const oweDeletion = async (after: string): Promise<string> => {
    const thread_id = randomUUID();
    await checkpointer.put({ configurable: { thread_id } }, emptyCheckpoint(), {
      source: "input",
      step: -1,
      parents: {},
    });
    await db.query("INSERT INTO tidemark.external_deletions VALUES ($1, now() + $2::interval)", [thread_id, after]);
    return thread_id;
  };

  // The first release has eleven migrations.
  await migrate(db, MIGRATIONS.slice(0, 11));
  const released = await oweCall("success");
  await oweDeletion("0");
  await migrate(db, MIGRATIONS.slice(0, 20));
  const [owed, givenUp] = [await oweCall("error"), await oweCall("interrupted")];
  await db.query(
    `UPDATE tidemark.webhook_calls SET due_at = NULL, given_up_at = now(), tries = 8, summary = $2, run_values = $3,
       owner = 'another', sender = $4, thread_metadata = '{}' WHERE run_id = $1`,
    [givenUp, toBytes({ webhook: address, reason: "It answered 500." }), toBytes({ answer: 42 }), owner],
  );
  await oweDeletion("0");
  const forkInProgress = await oweDeletion("1 hour");

  const server = await createServer(
    { graphs: { echo: `${GRAPHS}:echo` }, checkpointer, webhooks: { allow: [host] } },
    { databaseUrl, dataDir: temporaryFolder(), port: 0, log: SILENT },
  );
  onTestFinished(() => server.close());
  const untilLeft = (count: number) =>
    until(async () => (await db.query("SELECT FROM tidemark.outbox")).length <= count);
  await untilLeft(2);
  expect(Object.keys(checkpointer.storage)).toEqual([forkInProgress]);
  expect(Object.fromEntries(received)).toEqual({
    [released]: expect.objectContaining({ status: "success" }),
    [owed]: expect.objectContaining({ status: "error" }),
  });

  const listed = await (await fetch(`${server.url}/runs/webhooks`)).json();
  expect(listed).toMatchObject([{ run_id: givenUp, status: "given_up", reason: "It answered 500." }]);
  expect((await fetch(`${server.url}/runs/webhooks/${givenUp}/resend`, { method: "POST" })).status).toBe(200);
  await untilLeft(1);
  expect(received.get(givenUp)).toMatchObject({ status: "interrupted", values: { answer: 42 } });
});
