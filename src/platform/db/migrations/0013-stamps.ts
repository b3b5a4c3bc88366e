export const stamps: string = `
ALTER TABLE tidemark.installation
  -- Null is the default, which depends on where the store is.
  ALTER delete_after_seconds DROP NOT NULL,
  ALTER delete_after_seconds DROP DEFAULT,
  -- The wait of an object that has no row counts from this, if the object is older.
  ADD adopted_at timestamptz,
  ADD stamp_count bigint NOT NULL DEFAULT 0,
  -- When the database's server was last seen to have started, and the places where it was found.
  ADD database_started_at timestamptz,
  ADD database_places text[] NOT NULL DEFAULT '{}',
  -- Set while a copy of this database may need the store's objects, so that none is deleted.
  ADD hold_reason text CHECK (hold_reason IN ('shared', 'moved')),
  ADD held_at timestamptz;
UPDATE tidemark.installation SET delete_after_seconds = nullif(delete_after_seconds, 0);

-- The latest stamps that this database meant to leave in its store.
CREATE TABLE tidemark.stamps (
  key text COLLATE "C" PRIMARY KEY,
  number bigint NOT NULL
);
CREATE INDEX ON tidemark.stamps (number);

-- When the background verification last read it.
ALTER TABLE tidemark.packs ADD verified_at timestamptz;
CREATE INDEX ON tidemark.packs (verified_at NULLS FIRST, pack_id) WHERE state = 'live';
CREATE INDEX ON tidemark.packs (pack_id) WHERE state = 'live' AND NOT stored;

CREATE TABLE tidemark.verification (
  singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
  -- As configured on the server that started last.
  bytes_per_second bigint NOT NULL DEFAULT 0,
  interval_seconds double precision NOT NULL DEFAULT 0,
  -- No replica begins a batch before this. The one that is at work holds the claim.
  due_at timestamptz NOT NULL DEFAULT '-infinity',
  claim uuid,
  read_bytes bigint NOT NULL DEFAULT 0,
  repairs bigint NOT NULL DEFAULT 0
);
`;
