import type { Queryable } from "../database.js";
import { escapeText, fromBytes } from "../lossless.js";

export const usage: string = `
-- The ledger: a row for each request to a model. It refers to nothing, so that no deletion or rollback gives money back.
CREATE TABLE tidemark.usage (
  request_id uuid NOT NULL,
  -- Above 0 for a further model that the provider brought in.
  part smallint NOT NULL DEFAULT 0,
  spent_at timestamptz NOT NULL DEFAULT now(),
  -- These two are of whoever started the run, who need not own its thread.
  owner text NOT NULL,
  identity text NOT NULL,
  agent text NOT NULL,
  source text NOT NULL CHECK (source IN ('gateway', 'graph', 'judge')),
  run_id uuid,
  product_id text,
  model text,
  input_tokens bigint NOT NULL DEFAULT 0,
  output_tokens bigint NOT NULL DEFAULT 0,
  cache_read_input_tokens bigint NOT NULL DEFAULT 0,
  cache_creation_input_tokens bigint NOT NULL DEFAULT 0,
  -- NULL when a price is not known.
  cost_usd numeric,
  basis text NOT NULL CHECK (basis IN ('counted', 'estimated', 'unanswered')),
  reply boolean NOT NULL DEFAULT false,
  PRIMARY KEY (request_id, part)
);
CREATE INDEX ON tidemark.usage (run_id);
CREATE INDEX ON tidemark.usage (owner, spent_at);
CREATE INDEX ON tidemark.usage (spent_at);

-- Each run's report becomes one row. A stopped run had a cost of 0, which stood for an unknown one, and a run that was
-- taken over had the cost of its last attempt only.
INSERT INTO tidemark.usage (request_id, spent_at, owner, identity, agent, source, run_id, product_id, model,
  input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens, cost_usd, basis)
SELECT gen_random_uuid(), coalesce(ended_at, updated_at), owner, owner, graph_id,
  CASE WHEN model IS NULL THEN 'graph' ELSE 'gateway' END, run_id,
  (SELECT product_id FROM tidemark.runs sibling JOIN tidemark.unattended_runs USING (run_id)
   WHERE sibling.thread_id = runs.thread_id AND product_id IS NOT NULL LIMIT 1),
  model, coalesce(input_tokens, 0), coalesce(output_tokens, 0), coalesce(cache_read_input_tokens, 0),
  coalesce(cache_creation_input_tokens, 0), nullif(cost_usd, 0),
  CASE WHEN attempt > 1 THEN 'estimated' ELSE 'counted' END
FROM tidemark.runs, json_to_record(convert_from(report, 'UTF8')::json) AS reported (model text, usage json),
  LATERAL (
    SELECT max(amount) FILTER (WHERE key = 'input_tokens') AS input_tokens,
      max(amount) FILTER (WHERE key = 'output_tokens') AS output_tokens,
      max(amount) FILTER (WHERE key = 'cache_read_input_tokens') AS cache_read_input_tokens,
      max(amount) FILTER (WHERE key = 'cache_creation_input_tokens') AS cache_creation_input_tokens,
      max(amount) FILTER (WHERE key = 'cost_usd') AS cost_usd
    FROM json_each(reported.usage),
      LATERAL (SELECT CASE json_typeof(value) WHEN 'number' THEN least(value::text::numeric, 1e15) END AS amount) figure
    HAVING max(amount) > 0
  ) used;

-- Today's budgets also hold what deleted runs used.
INSERT INTO tidemark.usage (request_id, owner, identity, agent, source, input_tokens, basis)
SELECT gen_random_uuid(), owner, owner, agent, 'gateway', tokens - carried, 'unanswered'
FROM tidemark.daily_tokens daily, LATERAL (
  SELECT coalesce(sum(input_tokens + output_tokens + cache_read_input_tokens + cache_creation_input_tokens), 0) AS carried
  FROM tidemark.usage WHERE owner = daily.owner AND agent = daily.agent AND spent_at >= date_trunc('day', now(), 'UTC')
) today
WHERE day = (now() AT TIME ZONE 'UTC')::date AND tokens > carried;

DROP TABLE tidemark.run_tokens, tidemark.daily_tokens;
`;

/** A request with its attachments can be large. */
const REQUESTS_AT_ONCE = 25;

/** Charges the carried runs to whoever started them. That is in their requests, which SQL cannot unpack. */
export async function chargeStarters(tx: Queryable): Promise<void> {
  for (let after = "00000000-0000-0000-0000-000000000000"; ; ) {
    const runs = await tx.query<{ run_id: string; request: Uint8Array }>(
      `SELECT run_id, coalesce(nullif(request, ''), body) AS request
       FROM (SELECT run_id FROM tidemark.usage WHERE run_id > $1 ORDER BY run_id LIMIT $2) carried
       JOIN tidemark.runs USING (run_id) LEFT JOIN tidemark.long_requests USING (run_id) ORDER BY run_id`,
      [after, REQUESTS_AT_ONCE],
    );
    const last = runs.at(-1);
    if (!last) return;
    const starters = runs.flatMap(({ run_id, request }) => {
      const { user } = fromBytes<{ user?: { identity: string; owner?: string } }>(request);
      return user ? { run_id, owner: user.owner ?? user.identity, identity: escapeText(user.identity) } : [];
    });
    await tx.query(
      `UPDATE tidemark.usage SET owner = starter.owner, identity = starter.identity
       FROM json_to_recordset($1::text::json) AS starter (run_id uuid, owner text, identity text)
       WHERE usage.run_id = starter.run_id`,
      [JSON.stringify(starters)],
    );
    after = last.run_id;
  }
}
