export const graphs: string = `
-- The short entries of the head's values, which is what a search by values can find: see searchable-values.ts.
ALTER TABLE tidemark.threads ADD searchable_values jsonb NOT NULL DEFAULT '{}';
CREATE INDEX ON tidemark.threads USING gin (searchable_values jsonb_path_ops);

ALTER TABLE tidemark.runs ADD cancel_reason text;

-- A run's row is rewritten several times, so a long request is kept here, and its column there is empty.
CREATE TABLE tidemark.long_requests (
  run_id uuid PRIMARY KEY REFERENCES tidemark.runs ON DELETE CASCADE,
  body bytea NOT NULL
);

-- A graph derives the ids of its tasks and interrupts from its checkpoints', so a copy of a thread has the same ones.
ALTER TABLE tidemark.checkpoint_packs DROP CONSTRAINT checkpoint_packs_checkpoint_id_fkey, ADD checkpoint_thread_id uuid;
UPDATE tidemark.checkpoint_packs SET checkpoint_thread_id = thread_id
FROM tidemark.checkpoints WHERE checkpoints.checkpoint_id = checkpoint_packs.checkpoint_id;
ALTER TABLE tidemark.checkpoints DROP CONSTRAINT checkpoints_pkey, ADD PRIMARY KEY (checkpoint_id, thread_id);
ALTER TABLE tidemark.checkpoint_packs ALTER checkpoint_thread_id SET NOT NULL,
  ADD FOREIGN KEY (checkpoint_id, checkpoint_thread_id) REFERENCES tidemark.checkpoints ON DELETE CASCADE;

-- What LangGraph stores. Each checkpoint in the namespace '' also has a row, with its id, in tidemark.checkpoints.
CREATE TABLE tidemark.graph_checkpoints (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  run_id uuid NOT NULL,
  checkpoint_ns text COLLATE "C" NOT NULL,
  checkpoint_id text COLLATE "C" NOT NULL,
  parent_id text COLLATE "C",
  -- Of a subgraph's: the top-level checkpoint that it ran from.
  root_id text COLLATE "C",
  body bytea NOT NULL,
  PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
);

-- Rows are only added, and merged when read, so that deleting a run's brings back what they replaced.
CREATE TABLE tidemark.graph_writes (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  run_id uuid NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  checkpoint_ns text COLLATE "C" NOT NULL,
  checkpoint_id text COLLATE "C" NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, position)
);

-- Threads whose state is yet to be deleted from a checkpointer outside this database, however they were deleted here.
CREATE TABLE tidemark.external_deletions (
  thread_id uuid PRIMARY KEY,
  due_at timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE tidemark.threads ADD external_state boolean NOT NULL DEFAULT false;
CREATE FUNCTION tidemark.queue_external_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tidemark.external_deletions VALUES (OLD.thread_id) ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER external_deletion AFTER DELETE ON tidemark.threads
  FOR EACH ROW WHEN (OLD.external_state) EXECUTE FUNCTION tidemark.queue_external_deletion();
`;
