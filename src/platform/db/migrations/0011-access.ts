export const access: string = `
CREATE TABLE tidemark.thread_shares (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  group_name text NOT NULL,
  access text NOT NULL CHECK (access IN ('read', 'write')),
  PRIMARY KEY (thread_id, group_name)
);
CREATE INDEX ON tidemark.thread_shares (group_name);

-- Whoever last saved the cron, whose groups and roles its runs have.
ALTER TABLE tidemark.crons ADD COLUMN saved_by bytea;

CREATE TABLE tidemark.pauses (
  -- Empty for the whole queue.
  agent text PRIMARY KEY,
  paused_by text NOT NULL,
  paused_at timestamptz NOT NULL DEFAULT now(),
  reason text
);

-- It refers to no other table, since it outlives what it tells of.
CREATE TABLE tidemark.audit_log (
  entry_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  at timestamptz NOT NULL DEFAULT now(),
  -- NULL for the server itself.
  actor text,
  key_name text,
  owner text NOT NULL,
  action text NOT NULL,
  details jsonb NOT NULL
);
CREATE INDEX ON tidemark.audit_log (at);
`;
