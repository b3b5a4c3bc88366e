// A released migration never changes. `bytea` columns hold UTF-8 JSON, and `jsonb` ones escaped JSON: see lossless.ts.
export const initial: string = `
CREATE TABLE tidemark.installation (
  singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
  installation_id uuid NOT NULL DEFAULT gen_random_uuid(),
  -- Set once a checkpoint store carries this database's marker.
  store_location text,
  -- As configured on the server that started last.
  delete_after_seconds double precision NOT NULL DEFAULT 0
);
INSERT INTO tidemark.installation DEFAULT VALUES;

CREATE TABLE tidemark.assistants (
  assistant_id uuid PRIMARY KEY,
  -- '' for the assistant that each configured agent has, which everybody may use.
  owner text NOT NULL,
  graph_id text NOT NULL,
  name text NOT NULL,
  version integer NOT NULL DEFAULT 1,
  metadata jsonb NOT NULL,
  settings bytea NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tidemark.assistants (owner, created_at);

-- Every change to a thread's runs, events or checkpoints locks this row first.
CREATE TABLE tidemark.threads (
  thread_id uuid PRIMARY KEY,
  owner text NOT NULL,
  status text NOT NULL DEFAULT 'idle' CHECK (status IN ('idle', 'busy', 'interrupted', 'error')),
  metadata jsonb NOT NULL,
  head_id uuid,
  last_seq bigint NOT NULL DEFAULT 0,
  -- The one queue job that may advance this thread. Set whenever a run is unfinished.
  job_id uuid,
  -- The fence: only this attempt may write, and each of its writes is applied once.
  active_run uuid,
  active_attempt integer,
  active_write integer,
  active_replica uuid,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  state_updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tidemark.threads (owner, created_at);
CREATE INDEX ON tidemark.threads USING gin (metadata jsonb_path_ops);
CREATE INDEX ON tidemark.threads (thread_id) WHERE status = 'busy';

CREATE TABLE tidemark.runs (
  run_id uuid PRIMARY KEY,
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  owner text NOT NULL,
  -- Drawn while the thread is locked, so it gives the order of a thread's runs.
  position bigint GENERATED ALWAYS AS IDENTITY,
  assistant_id uuid NOT NULL,
  graph_id text NOT NULL,
  status text NOT NULL DEFAULT 'pending'
    CHECK (status IN ('pending', 'running', 'success', 'error', 'timeout', 'interrupted')),
  multitask_strategy text NOT NULL,
  metadata jsonb NOT NULL,
  request bytea NOT NULL,
  idempotency_key text,
  attempt integer NOT NULL DEFAULT 0,
  lost_attempts integer NOT NULL DEFAULT 0,
  cancel_action text CHECK (cancel_action IN ('interrupt', 'rollback')),
  -- The thread's head when the run began, which a rollback returns to.
  previous_head_id uuid,
  -- The checkpoint that it starts from, if not that head: one that the caller rewinds to, or an origin that it made.
  start_from uuid,
  checkpoint_id uuid,
  error bytea,
  report bytea,
  first_seq bigint,
  last_seq bigint,
  evicted_through bigint NOT NULL DEFAULT 0,
  event_count integer NOT NULL DEFAULT 0,
  event_bytes bigint NOT NULL DEFAULT 0,
  not_before timestamptz NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  started_at timestamptz,
  ended_at timestamptz
);
CREATE UNIQUE INDEX ON tidemark.runs (thread_id, position);
CREATE INDEX ON tidemark.runs (thread_id, position) WHERE status IN ('pending', 'running');
CREATE UNIQUE INDEX ON tidemark.runs (thread_id, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE tidemark.events (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  seq bigint NOT NULL,
  run_id uuid NOT NULL,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  attempt integer NOT NULL,
  channel text NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (thread_id, seq)
);

-- The pieces that a thread's states and events share: see documents.ts.
CREATE TABLE tidemark.parts (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  digest text COLLATE "C" NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (thread_id, digest)
);

CREATE TABLE tidemark.checkpoints (
  checkpoint_id uuid PRIMARY KEY,
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  owner text NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  parent_id uuid,
  run_id uuid NOT NULL,
  attempt integer NOT NULL,
  kind text NOT NULL CHECK (kind IN ('origin', 'setup', 'step', 'turn', 'paused', 'partial')),
  -- Which sort of executor can continue from this state.
  format text NOT NULL,
  state bytea NOT NULL,
  snapshots bytea,
  event_seq bigint NOT NULL,
  pinned boolean NOT NULL DEFAULT false,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- Retention takes the files and leaves the values.
  removed_at timestamptz
);
CREATE UNIQUE INDEX ON tidemark.checkpoints (thread_id, position);
CREATE UNIQUE INDEX ON tidemark.checkpoints (thread_id) WHERE kind = 'origin';

CREATE TABLE tidemark.packs (
  pack_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  owner text NOT NULL,
  digest text NOT NULL,
  -- Ends in a random generation, so that a late DELETE cannot hit a later copy of the same bytes.
  key text COLLATE "C" NOT NULL UNIQUE,
  size integer NOT NULL,
  state text NOT NULL DEFAULT 'live' CHECK (state IN ('live', 'deleting')),
  -- False until the upload has finished, and again once the object is known to be damaged.
  stored boolean NOT NULL DEFAULT false,
  created_at timestamptz NOT NULL DEFAULT now(),
  condemned_at timestamptz
);
CREATE UNIQUE INDEX ON tidemark.packs (owner, digest) WHERE state = 'live';
CREATE INDEX ON tidemark.packs (condemned_at) WHERE state = 'deleting';

CREATE TABLE tidemark.checkpoint_packs (
  checkpoint_id uuid NOT NULL REFERENCES tidemark.checkpoints ON DELETE CASCADE,
  pack_id bigint NOT NULL REFERENCES tidemark.packs,
  PRIMARY KEY (checkpoint_id, pack_id)
);
CREATE INDEX ON tidemark.checkpoint_packs (pack_id);

CREATE TABLE tidemark.pack_leases (
  -- A run that is capturing, whose lease has no expiry and ends with it, or an open reader.
  holder uuid NOT NULL,
  pack_id bigint NOT NULL REFERENCES tidemark.packs ON DELETE CASCADE,
  expires_at timestamptz,
  PRIMARY KEY (holder, pack_id)
);
CREATE INDEX ON tidemark.pack_leases (pack_id);
`;
