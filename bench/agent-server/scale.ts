import { strictEqual } from "node:assert";
import type { Client } from "@langchain/langgraph-sdk";
import { queryOnce } from "../../test/support/postgres.js";
import { formatMs, percentile } from "../cluster/figures.js";
import { startTidemark } from "./contenders.js";
import { type Part, timed, using } from "./part.js";

const FEW = 1000;
const CALLS = 60;
const SLOWER_AT_MOST = 1.5;

const idOf = (number: number): string => `00000000-0000-4000-8000-${String(number).padStart(12, "0")}`;

/** Running that many graphs would take a quarter of an hour, so one real thread's rows are repeated. */
async function addThreads(databaseUrl: string, model: string, from: number, to: number): Promise<void> {
  const repeat = (table: string, columns: string): string =>
    `INSERT INTO tidemark.${table} (thread_id, ${columns}) SELECT id, ${columns}
     FROM numbered, (SELECT * FROM tidemark.${table} WHERE thread_id = $1) AS model`;
  await queryOnce(
    databaseUrl,
    `WITH numbered AS (
       SELECT n, ('00000000-0000-4000-8000-' || lpad(n::text, 12, '0'))::uuid AS id FROM generate_series($2::int, $3 - 1) n
     ), threads AS (
       INSERT INTO tidemark.threads (thread_id, owner, head_id, status, metadata, searchable_values, created_at, updated_at)
       SELECT id, owner, head_id, CASE WHEN n < 20 THEN 'error' ELSE status END,
         metadata || jsonb_build_object('user', n / 10), searchable_values || jsonb_build_object('ticket', n),
         now() - make_interval(secs => n), now() - make_interval(secs => n)
       FROM numbered, tidemark.threads WHERE thread_id = $1
     ), checkpoints AS (
       ${repeat("checkpoints", "checkpoint_id, owner, parent_id, run_id, attempt, kind, format, state, event_seq")}
       ORDER BY n, position
     ), graph AS (${repeat("graph_checkpoints", "run_id, checkpoint_ns, checkpoint_id, parent_id, body")}),
     writes AS (${repeat("graph_writes", "run_id, checkpoint_ns, checkpoint_id, body")})
     ${repeat("parts", "digest, body")}`,
    [model, from, to],
  );
  await queryOnce(databaseUrl, "VACUUM ANALYZE");
}

/** Each takes a thread's number, and checks its answer. */
function calls({ threads }: Client): Record<string, (number: number) => Promise<void>> {
  const finds = async (count: number, query: Parameters<typeof threads.search>[0]): Promise<void> =>
    strictEqual((await threads.search(query)).length, count);
  return {
    "Search, newest first": () => finds(10, {}),
    "Search by metadata": (number) => finds(10, { metadata: { user: Math.floor(number / 10) } }),
    "Search by values": (number) => finds(1, { values: { ticket: number } }),
    "Search by status": () => finds(10, { status: "error" }),
    State: async (number) => strictEqual((await threads.getState<{ n: number }>(idOf(number))).values.n, 3),
    History: async (number) => strictEqual((await threads.getHistory(idOf(number))).length, 5),
  };
}

async function medians(client: Client, count: number): Promise<Map<string, number>> {
  const results = new Map<string, number>();
  for (const [name, call] of Object.entries(calls(client))) {
    const times: number[] = [];
    while (times.length < 2 * CALLS) times.push(await timed(() => call((times.length * 7919) % count)));
    // The first half only warms the process up.
    results.set(name, percentile(times.slice(CALLS), 0.5));
  }
  return results;
}

export const scale: Part = ({ postgres, quick }) =>
  using(startTidemark(postgres), async ({ newThread, run, server, databaseUrl }) => {
    const many = quick ? 10_000 : 100_000;
    const model = await newThread();
    await run(model, "three", { n: 0 });
    await addThreads(databaseUrl, model, 0, FEW);
    const onFew = await medians(server.client, FEW);
    await addThreads(databaseUrl, model, FEW, many);
    return [...(await medians(server.client, many))].map(([name, ms]) => {
      const before = onFew.get(name) ?? 0;
      return {
        work: `${name}, ${many.toLocaleString("en-US")} threads`,
        tidemark: formatMs(ms),
        target: `at most ${SLOWER_AT_MOST} x the ${formatMs(before)} on 1,000`,
        met: ms <= SLOWER_AT_MOST * before,
      };
    });
  });
