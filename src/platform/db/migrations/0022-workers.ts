export const workers: string = `
-- The processes that may own runs. One whose row is gone has been found dead, and its id is never used again.
CREATE TABLE tidemark.workers (
  worker_id uuid PRIMARY KEY,
  replica_id uuid NOT NULL,
  seen_at timestamptz NOT NULL,
  -- Its advisory lock, and whether it held that at its last heartbeat.
  lock_key bigint NOT NULL,
  locked boolean NOT NULL DEFAULT false
);
ALTER TABLE tidemark.threads ADD COLUMN active_worker uuid;

-- The lowest starts first.
ALTER TABLE tidemark.runs ADD COLUMN queue_rank integer NOT NULL DEFAULT 0;
UPDATE tidemark.runs SET queue_rank = ranked.number FROM (
  SELECT run_id, row_number() OVER (PARTITION BY owner, graph_id ORDER BY not_before, position) AS number
  FROM tidemark.runs WHERE status = 'pending' AND NOT queued_message
) ranked WHERE runs.run_id = ranked.run_id;
CREATE INDEX ON tidemark.runs (owner, graph_id, queue_rank, not_before) WHERE status = 'pending';
CREATE INDEX ON tidemark.runs (started_at) WHERE status = 'running';

-- Those whose runs it takes.
ALTER TABLE tidemark.replicas ADD COLUMN agents text[] NOT NULL DEFAULT '{}';
`;
