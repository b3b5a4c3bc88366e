export const repeats: string = `
-- What a request with an Idempotency-Key made. Its key and its body are kept only as digests.
CREATE TABLE tidemark.receipts (
  key_digest text PRIMARY KEY,
  body_digest text NOT NULL,
  made_id text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tidemark.receipts (created_at);
`;
