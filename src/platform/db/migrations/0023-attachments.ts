export const attachments: string = `
-- The images and files of a thread's messages, each once. Requests, states and events hold their addresses.
CREATE TABLE tidemark.attachments (
  thread_id uuid NOT NULL REFERENCES tidemark.threads ON DELETE CASCADE,
  digest text NOT NULL,
  -- The runs that were sent with it. Some may have been deleted.
  run_ids uuid[] NOT NULL,
  bytes bytea NOT NULL,
  PRIMARY KEY (thread_id, digest)
);

-- Signs the links to attachments.
ALTER TABLE tidemark.installation ADD link_key text NOT NULL DEFAULT gen_random_uuid()::text || gen_random_uuid()::text;
`;
