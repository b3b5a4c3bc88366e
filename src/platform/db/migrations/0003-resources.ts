export const resources: string = `
-- Every version that an assistant has had. Its own row is a copy of the one in use.
CREATE TABLE tidemark.assistant_versions (
  assistant_id uuid NOT NULL REFERENCES tidemark.assistants ON DELETE CASCADE,
  version integer NOT NULL,
  graph_id text NOT NULL,
  name text NOT NULL,
  metadata jsonb NOT NULL,
  settings bytea NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (assistant_id, version)
);
INSERT INTO tidemark.assistant_versions
SELECT assistant_id, version, graph_id, name, metadata, settings, created_at FROM tidemark.assistants;

-- As configured on the server that started last. It is a column's default, so it holds however a thread is made.
ALTER TABLE tidemark.installation ADD thread_ttl jsonb;
CREATE FUNCTION tidemark.default_thread_ttl() RETURNS jsonb STABLE LANGUAGE sql
  AS 'SELECT thread_ttl FROM tidemark.installation';

ALTER TABLE tidemark.threads
  -- {minutes, strategy}, counted from updated_at.
  ADD ttl jsonb DEFAULT tidemark.default_thread_ttl(),
  -- It cannot expire before this. The sweep moves it on, so that a change to the thread does not have to.
  ADD ttl_check_at timestamptz NOT NULL DEFAULT now(),
  -- It exists for one stateless run.
  ADD temporary boolean NOT NULL DEFAULT false;
CREATE INDEX ON tidemark.threads (ttl_check_at) WHERE ttl IS NOT NULL;

-- One for each order of a search. Threads that are not idle are few, so the last also serves a filter by status.
DROP INDEX tidemark.threads_owner_created_at_idx;
CREATE INDEX ON tidemark.threads (owner, created_at, thread_id);
CREATE INDEX ON tidemark.threads (owner, updated_at, thread_id);
CREATE INDEX ON tidemark.threads (owner, state_updated_at, thread_id);
CREATE INDEX ON tidemark.threads (owner, status, thread_id);

-- Calls that are owed. There is no foreign key, since a rollback deletes its run and must still be reported.
CREATE TABLE tidemark.webhook_calls (
  run_id uuid PRIMARY KEY,
  thread_id uuid NOT NULL,
  owner text NOT NULL,
  -- The address, and the run as it ended.
  content bytea NOT NULL,
  tries integer NOT NULL DEFAULT 0,
  -- Taking a call moves this past the time that a try may last, so it is also the lease.
  due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tidemark.webhook_calls (due_at);
CREATE INDEX ON tidemark.webhook_calls (thread_id);
`;
