export const approvals: string = `
-- One row for each answer to an approval. What is still to be answered is in the thread's paused checkpoint.
CREATE TABLE tidemark.approval_answers (
  -- The run that carries the answer out, and no other may. The row outlives a rollback of that run.
  run_id uuid PRIMARY KEY,
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  owner text NOT NULL,
  graph_id text NOT NULL,
  interrupt_id text NOT NULL,
  request bytea NOT NULL,
  decisions bytea NOT NULL,
  -- What has become of each of the request's calls.
  outcomes text[] NOT NULL CHECK (outcomes <@ '{waiting,started,ran,skipped,unknown}'),
  requested_at timestamptz NOT NULL,
  -- NULL when nobody answered in time.
  decided_by text,
  decided_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON tidemark.approval_answers (thread_id, decided_at);
CREATE INDEX ON tidemark.approval_answers (owner, decided_at);

CREATE INDEX ON tidemark.threads (state_updated_at) WHERE status IN ('interrupted', 'error');
`;
