export const outages: string = `
-- Attempts that were counted as lost because their replica fell silent. It may yet report that it was only cut off.
CREATE TABLE tidemark.silent_attempts (
  run_id uuid NOT NULL REFERENCES tidemark.runs ON DELETE CASCADE,
  attempt integer NOT NULL,
  replica_id uuid NOT NULL,
  counted_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (run_id, attempt)
);
`;
