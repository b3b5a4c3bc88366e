export const budgets: string = `
-- Tokens are counted here only where a budget applies. A run's own usage is in its report.
CREATE TABLE tidemark.run_tokens (
  run_id uuid PRIMARY KEY REFERENCES tidemark.runs ON DELETE CASCADE,
  owner text NOT NULL,
  tokens bigint NOT NULL
);

-- Apart from the runs, so that deleting a thread gives nothing back.
CREATE TABLE tidemark.daily_tokens (
  owner text NOT NULL,
  day date NOT NULL,
  agent text NOT NULL,
  tokens bigint NOT NULL,
  PRIMARY KEY (owner, day, agent)
);
`;
