import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { until } from "../../../test/support/until.js";
import { migrate } from "../../platform/db/migrate.js";
import { deferred } from "../../platform/lifecycle/latch.js";
import { SILENT } from "../../platform/lifecycle/log.js";
import { type Handler, Outbox } from "./outbox.js";
import { owe } from "./rows.js";

async function setUp(owed: string[], handlers: Record<string, Handler["handle"]>, leaseSeconds = 600) {
  const db = await openDatabase("postgres");
  await migrate(db);
  for (const kind of owed) await owe(db, { kind, id: randomUUID() });
  const warnings: string[] = [];
  const outbox = new Outbox(db, { ...SILENT, warn: (_, message) => warnings.push(message) });
  for (const [kind, handle] of Object.entries(handlers))
    outbox.register({ kind, concurrency: 1, leaseSeconds, handle });
  outbox.start();
  onTestFinished(() => outbox.stop().then(() => db.close()));
  const rows = () => db.query("SELECT kind, tries, due_at <= now() AS due FROM tidemark.outbox ORDER BY kind, tries");
  return { outbox, rows, warnings };
}

test("slow work holds up no other kind, unknown work is left, and a try that a stop cuts off does not count", async () => {
  const { outbox, rows } = await setUp(["slow", "slow", "quick", "quick", "unknown"], {
    slow: (_, stopping) => {
      const { promise, resolve } = deferred<"cut off">();
      stopping.addEventListener("abort", () => resolve("cut off"));
      return promise;
    },
    quick: async () => "done",
  });
  await until(async () => (await rows()).length === 3);
  const [waiting, unknown] = ["slow", "unknown"].map((kind) => ({ kind, tries: 0, due: true }));
  expect(await rows()).toEqual([waiting, { kind: "slow", tries: 1, due: false }, unknown]);
  await outbox.stop();
  expect(await rows()).toEqual([waiting, waiting, unknown]);
});

test("work whose handler throws is tried again when its lease ends, and the failure is logged once", async () => {
  const tries: number[] = [];
  const flaky: Handler["handle"] = async (claimed) => {
    if (tries.push(claimed.tries) < 3) throw new Error("It is down.");
    return "done";
  };
  const { rows, warnings } = await setUp(["flaky"], { flaky }, 0);
  await until(async () => (await rows()).length === 0);
  expect([tries, warnings]).toEqual([[1, 2, 3], ["It will be tried again: It is down."]]);
});
