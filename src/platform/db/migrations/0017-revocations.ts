export const revocations: string = `
CREATE TABLE tidemark.revocations (
  identity text PRIMARY KEY,
  revoked_by text NOT NULL,
  revoked_at timestamptz NOT NULL DEFAULT now(),
  reason text,
  -- The revision of each cron that it paused, by the cron's id.
  paused_crons jsonb NOT NULL DEFAULT '{}',
  runs_stopped boolean NOT NULL DEFAULT false
);

-- The threads whose history may hold several users' settings: those ever shared for writing, and their forks.
CREATE TABLE tidemark.cowritten_threads (
  thread_id uuid PRIMARY KEY REFERENCES tidemark.threads ON DELETE CASCADE
);
INSERT INTO tidemark.cowritten_threads
  SELECT thread_id FROM tidemark.threads WHERE thread_id IN (
    SELECT (details->>'thread_id')::uuid FROM tidemark.audit_log
    WHERE action = 'thread.share' AND details->>'access' = 'write');
INSERT INTO tidemark.cowritten_threads
  SELECT DISTINCT copy.thread_id FROM tidemark.cowritten_threads
  JOIN tidemark.checkpoints source USING (thread_id) JOIN tidemark.checkpoints copy USING (checkpoint_id)
  ON CONFLICT DO NOTHING;

-- Whose call it is, once it has been given up. "owner" is the thread's.
ALTER TABLE tidemark.webhook_calls ADD COLUMN sender text;

-- Where it listens, which its neighbours keep their sandboxes from. A mounted server does not know.
ALTER TABLE tidemark.replicas ADD COLUMN port integer;

CREATE TABLE tidemark.webhook_secrets (
  identity text PRIMARY KEY,
  secret text NOT NULL,
  previous text,
  previous_expires_at timestamptz
);
`;
