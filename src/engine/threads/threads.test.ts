import { expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { migrate } from "../../platform/db/migrate.js";
import { Assistants } from "../assistants/assistants.js";
import { Threads } from "./threads.js";

test("one owner's threads and assistants do not exist for another", async () => {
  const db = await openDatabase("postgres");
  await migrate(db);
  const [ada, bob] = [{ owner: "ada" }, { owner: "bob" }];
  const threads = new Threads(db, () => {});
  const assistants = new Assistants(db, new Map([["shell", {}]]));
  await assistants.register();
  const { thread_id } = await threads.create(ada, {});
  const { assistant_id } = await assistants.create(ada, { graph_id: "shell" });

  for (const call of [
    () => threads.get(bob, thread_id),
    () => threads.update(bob, thread_id, { a: 1 }),
    () => threads.delete(bob, thread_id),
    () => threads.create(bob, { thread_id, if_exists: "do_nothing" }),
    () => assistants.get(bob, assistant_id),
  ]) {
    await expect(call()).rejects.toMatchObject({ kind: "not-found" });
  }
  expect([await threads.count(ada, {}), await threads.count(bob, {})]).toEqual([1, 0]);
  expect([await assistants.count(ada, {}), await assistants.count(bob, {})]).toEqual([2, 1]);
  await db.close();
});
