// Each check yields a sentence for every violation that it finds.
import { isDeepStrictEqual } from "node:util";
import type { CollectionReport } from "../../../src/client/wire/storage.js";
import { PostgresCheckpointStore } from "../../../src/storage/stores/postgres.js";
import type { Server } from "../../support/server.js";
import type { Cluster } from "../cluster.js";
import { subscribe } from "../subscriber.js";
import type { AcceptedRun, ThreadRecord } from "./workload.js";

type Violations = AsyncGenerator<string>;

export async function* eachRunEndsOnce(cluster: Cluster, threads: ThreadRecord[]): Violations {
  const accepted = threads.flatMap(({ runs }) => runs);
  const graphThreads = threads.filter(({ kind }) => kind.graph).map(({ threadId }) => threadId);
  const rows = await cluster.sql(`
    SELECT thread_id, run_id, status, convert_from(error, 'UTF8') AS error,
      (SELECT count(*)::int FROM tidemark.checkpoints WHERE run_id = runs.run_id) AS checkpoints,
      ARRAY(SELECT seq FROM tidemark.events WHERE thread_id = runs.thread_id AND run_id = runs.run_id
            AND channel = 'lifecycle' AND convert_from(body, 'UTF8') LIKE '%"status"%') = ARRAY[last_seq] AS ends_once
    FROM tidemark.runs`);
  if (rows.length !== accepted.length) yield `${accepted.length} runs were accepted, and ${rows.length} exist.`;
  for (const { thread_id, run_id, status, error, checkpoints, ends_once } of rows) {
    if (status !== "success") yield `Run ${run_id} has the status ${status}: ${error}`;
    if (!ends_once) yield `Run ${run_id} does not have exactly one ending, as its last event.`;
    if (checkpoints !== 1 && !graphThreads.includes(thread_id)) yield `Run ${run_id} left ${checkpoints} checkpoints.`;
  }
  const disorder = await cluster.sql(`
    SELECT thread_id, seq FROM (
      SELECT thread_id, seq, ARRAY[position, events.attempt] AS writer,
        lag(ARRAY[position, events.attempt]) OVER log AS previous, row_number() OVER log AS expected
      FROM tidemark.events JOIN tidemark.runs USING (thread_id, run_id) WINDOW log AS (PARTITION BY thread_id ORDER BY seq)
    ) AS log WHERE writer < previous OR seq <> expected`);
  for (const { thread_id, seq } of disorder) yield `Event ${seq} of thread ${thread_id} is stale or follows a hole.`;
}

export async function* subscribersAgree(replica: Server, runs: AcceptedRun[]): Violations {
  for (const run of runs) {
    const replay = await subscribe(() => replica.url, run);
    for (const live of (await run.streams).filter((frames) => !isDeepStrictEqual(frames, replay))) {
      const at = replay.findIndex((frame, index) => !isDeepStrictEqual(frame, live[index]));
      yield `A subscriber of run ${run.run_id} saw ${JSON.stringify(live[at])} for ${JSON.stringify(replay[at])}.`;
    }
  }
}

/** Call with no replica running, so that only `gc` collects. */
export async function* storeIsExact(cluster: Cluster): Violations {
  await cluster.maintain("gc");
  const verdict = await cluster.maintain<{ ok: boolean }>("verify", "--deep");
  if (!verdict.ok) yield `verify --deep failed: ${JSON.stringify(verdict)}`;
  const again = await cluster.maintain<CollectionReport>("gc", "--dry-run");
  if (again.deleted.objects + again.orphans.objects + again.waiting.objects > 0) {
    yield `gc left work behind: ${JSON.stringify(again)}`;
  }
  const rows = await cluster.sql("SELECT key FROM tidemark.packs JOIN tidemark.checkpoint_packs USING (pack_id)");
  const needed = new Set(rows.map((row) => row.key));
  const store = new PostgresCheckpointStore({ url: cluster.databaseUrl });
  for await (const { key } of store.list("packs/")) if (!needed.delete(key)) yield `No checkpoint needs ${key}.`;
  for (const key of needed) yield `The store lacks ${key}.`;
  await store.close();
}
