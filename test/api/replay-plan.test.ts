import { expect, onTestFinished, test } from "vitest";
import { Replays } from "../../src/engine/events/replays.js";
import type { ThreadWatcher } from "../../src/engine/events/watcher.js";
import { PostgresDatabase } from "../../src/platform/db/postgres.js";
import { SILENT } from "../../src/platform/lifecycle/log.js";
import { LOCAL_USER } from "../../src/platform/principal.js";
import { GRAPHS, killServers, Server, say, sharedStorage } from "../support/server.js";

test("the plan for a finished run says whether it left a question, whose replay is not held back", async () => {
  onTestFinished(killServers);
  const { args, databaseUrl } = await sharedStorage();
  const server = await Server.start({ graphs: { ask: `${GRAPHS}:ask`, echo: `${GRAPHS}:echo` } }, { args });
  const db = await PostgresDatabase.connect({ url: databaseUrl, poolSize: 1, log: SILENT });
  onTestFinished(() => db.close());
  // Planning does not watch the thread.
  const replays = new Replays(db, {} as ThreadWatcher, SILENT);
  const planAfter = async (graph: string, input: Record<string, unknown>) => {
    const threadId = await server.thread();
    await server.client.runs.wait(threadId, graph, { input });
    return (await replays.plan({ owner: LOCAL_USER.owner, threadId })).unlessFollowed;
  };

  expect(await planAfter("ask", {})).toMatchObject({ hasQuestion: true });
  expect(await planAfter("echo", say("hello"))).toMatchObject({ hasQuestion: false });
});
