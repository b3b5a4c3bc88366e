import { test } from "vitest";
import { clusterFor, logged } from "../cluster/scenario.js";
import { until } from "../support/until.js";
import { graphs, threadOf, tracing } from "./fixture.js";

test("a subgraph goes on from its last step on another replica, and the stalled one stores nothing more", async (context) => {
  const { expect } = context;
  const { cluster } = await clusterFor(context, { graphs: { deep: graphs.deep } });
  const stalled = await cluster.add();
  const { config, visited, open } = tracing("b");
  const run = await (await threadOf(stalled.client, "deep")).start({ input: {}, config, durability: "sync" });
  await until(() => visited().includes("b"));
  stalled.process.child.kill("SIGSTOP");
  const other = await cluster.add();
  await until(() => visited().length === 3);

  // Both replicas are now in the same node of the same run, and only one may store its result.
  open();
  stalled.process.child.kill("SIGCONT");
  await logged(stalled, "Attempt abandoned");
  expect(await other.ended(run)).toMatchObject({ status: "success", attempt: 2, values: { log: ["a", "b", "c"] } });
  const rows = await cluster.sql(`SELECT (SELECT count(*)::int FROM tidemark.graph_checkpoints) AS checkpoints,
    (SELECT count(*)::int FROM tidemark.graph_writes) AS writes`);
  expect(rows).toEqual([{ checkpoints: 3 + 5, writes: 2 + 4 }]);
  expect(visited().slice(0, 3)).toEqual(["a", "b", "b"]);
});
