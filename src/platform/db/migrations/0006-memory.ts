export const memory: string = `
CREATE TABLE tidemark.memory_items (
  item_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  owner text NOT NULL,
  -- Each label with a dot after it, so that a prefix of labels is a prefix of the text.
  namespace text COLLATE "C" NOT NULL,
  key text COLLATE "C" NOT NULL,
  value jsonb NOT NULL,
  ttl interval,
  expires_at timestamptz,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  UNIQUE (owner, namespace, key)
);
CREATE INDEX ON tidemark.memory_items (owner, updated_at);
CREATE INDEX ON tidemark.memory_items (expires_at) WHERE expires_at IS NOT NULL;

-- Plain arrays, which a search casts, so that the schema and its backups never depend on pgvector.
CREATE TABLE tidemark.memory_vectors (
  item_id bigint NOT NULL REFERENCES tidemark.memory_items ON DELETE CASCADE,
  position integer NOT NULL,
  embedding real[] NOT NULL,
  PRIMARY KEY (item_id, position)
);
ALTER TABLE tidemark.memory_vectors ALTER embedding SET STORAGE EXTERNAL;
`;
