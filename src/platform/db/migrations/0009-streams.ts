export const streams: string = `
-- The runs that a client of the thread protocol has started or watched. A replay starts from these: see replays.ts.
CREATE TABLE tidemark.awaited_runs (
  run_id uuid PRIMARY KEY REFERENCES tidemark.runs ON DELETE CASCADE,
  -- Made by one of the protocol's commands.
  commanded boolean NOT NULL DEFAULT false,
  -- A subscription has been sent its end.
  delivered boolean NOT NULL DEFAULT false
);
`;
