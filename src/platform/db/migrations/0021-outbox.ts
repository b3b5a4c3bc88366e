export const outbox: string = `
-- Work outside the database that is owed, or was given up. There is no foreign key, since it may outlive its thread.
CREATE TABLE tidemark.outbox (
  kind text NOT NULL,
  id uuid NOT NULL,
  thread_id uuid,
  -- The thread's.
  owner text,
  content bytea,
  tries integer NOT NULL DEFAULT 0,
  -- A claim moves this past the time that a try may last, so it is also the lease. It is null while given up.
  due_at timestamptz DEFAULT now(),
  -- The rest is set when it is given up, and stays while it is tried again.
  given_up_at timestamptz,
  summary bytea,
  sender text,
  kept bytea,
  thread_metadata jsonb,
  PRIMARY KEY (kind, id)
);
CREATE INDEX ON tidemark.outbox (kind, due_at);
CREATE INDEX ON tidemark.outbox (thread_id);
CREATE INDEX ON tidemark.outbox (coalesce(sender, owner), given_up_at) WHERE given_up_at IS NOT NULL;

-- An older replica that still runs must not add a row between the copy and the drop.
LOCK tidemark.webhook_calls, tidemark.external_deletions;
INSERT INTO tidemark.outbox
  SELECT 'webhook', run_id, thread_id, owner, content, tries, due_at, given_up_at, summary, sender, run_values, thread_metadata
  FROM tidemark.webhook_calls;
INSERT INTO tidemark.outbox (kind, id, due_at) SELECT 'external-deletion', thread_id, due_at FROM tidemark.external_deletions;
DROP TABLE tidemark.webhook_calls, tidemark.external_deletions;

CREATE OR REPLACE FUNCTION tidemark.queue_external_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tidemark.outbox (kind, id) VALUES ('external-deletion', OLD.thread_id) ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
`;
