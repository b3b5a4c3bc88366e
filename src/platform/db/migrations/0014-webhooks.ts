export const webhooks: string = `
-- A call that was given up stays, with no due_at until it is sent again. It may outlive its thread, so it has the run's
-- values, and the thread's metadata for access filters.
ALTER TABLE tidemark.webhook_calls
  ALTER due_at DROP NOT NULL,
  ADD given_up_at timestamptz,
  ADD summary bytea,
  ADD run_values bytea,
  ADD thread_metadata jsonb;
CREATE INDEX ON tidemark.webhook_calls (owner, given_up_at) WHERE given_up_at IS NOT NULL;
`;
