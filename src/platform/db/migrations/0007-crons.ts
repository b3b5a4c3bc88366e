export const crons: string = `
CREATE TABLE tidemark.crons (
  cron_id uuid PRIMARY KEY,
  owner text NOT NULL,
  assistant_id uuid NOT NULL,
  -- With none, each run gets a new thread.
  thread_id uuid REFERENCES tidemark.threads ON DELETE CASCADE,
  -- Set for a routine's cron, which alone may have no schedule.
  product_id text,
  schedule text CHECK (schedule IS NOT NULL OR product_id IS NOT NULL),
  timezone text,
  end_time timestamptz,
  enabled boolean NOT NULL,
  on_overlap text NOT NULL CHECK (on_overlap IN ('skip', 'run')),
  on_missed text NOT NULL CHECK (on_missed IN ('run_once', 'skip')),
  metadata jsonb NOT NULL,
  -- The body of each run's request, as the API takes it.
  payload bytea NOT NULL,
  next_run_date timestamptz,
  last_tick bytea,
  -- Rises with every edit and tick, so a replica can tell that what it read still holds.
  revision bigint NOT NULL DEFAULT 0,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  -- A plain cron goes with its assistant. A routine stays, and can be given another.
  deleted_with uuid GENERATED ALWAYS AS (CASE WHEN product_id IS NULL THEN assistant_id END) STORED
    REFERENCES tidemark.assistants ON DELETE CASCADE
);
CREATE INDEX ON tidemark.crons (next_run_date) WHERE next_run_date IS NOT NULL;
CREATE INDEX ON tidemark.crons (owner, created_at);
CREATE INDEX ON tidemark.crons (thread_id) WHERE thread_id IS NOT NULL;

-- The runs that the server started, and no caller. A row outlives its cron and its product, since it limits its run.
CREATE TABLE tidemark.unattended_runs (
  run_id uuid PRIMARY KEY REFERENCES tidemark.runs ON DELETE CASCADE,
  position bigint GENERATED ALWAYS AS IDENTITY,
  cron_id uuid,
  product_id text,
  -- The tick that it is for, if any.
  scheduled_for timestamptz
);
CREATE INDEX ON tidemark.unattended_runs (cron_id, position) WHERE cron_id IS NOT NULL;
`;
