export const turns: string = `
ALTER TABLE tidemark.runs
  -- It is a message that was queued behind another run, so it waits whenever the thread waits for an answer.
  ADD COLUMN queued_message boolean NOT NULL DEFAULT false,
  -- It ended before its message reached the thread's state, and the message has yet to be put there.
  ADD COLUMN unheard boolean NOT NULL DEFAULT false,
  -- The run whose multitask_strategy stopped this one.
  ADD COLUMN replaced_by uuid,
  -- The attempt that has heard of the cancellation, and is storing its work.
  ADD COLUMN stopping_attempt integer;
CREATE INDEX ON tidemark.runs (thread_id) WHERE unheard;
`;
