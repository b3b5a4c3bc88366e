export const consoleTables: string = `
-- The size of the packs that it uses and its nearest ancestor that is not a step did not. It outlasts retention.
ALTER TABLE tidemark.checkpoints ADD added_size bigint;

-- The start of the text in a run's input, in lower case: see input-text.ts. The run's own row is rewritten too often.
CREATE TABLE tidemark.input_texts (
  run_id uuid PRIMARY KEY REFERENCES tidemark.runs ON DELETE CASCADE,
  input_text text NOT NULL
);

-- For people to read. Nothing that decides who may run or write looks here.
CREATE TABLE tidemark.replicas (
  replica_id uuid PRIMARY KEY,
  host text NOT NULL,
  role text NOT NULL,
  version text NOT NULL,
  concurrency integer NOT NULL,
  started_at timestamptz NOT NULL DEFAULT now(),
  seen_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE tidemark.storage_samples (
  owner text NOT NULL,
  taken_at timestamptz NOT NULL,
  logical_bytes bigint NOT NULL,
  stored_bytes bigint NOT NULL,
  PRIMARY KEY (owner, taken_at)
);
ALTER TABLE tidemark.installation ADD storage_sampled_at timestamptz NOT NULL DEFAULT '-infinity';
`;
