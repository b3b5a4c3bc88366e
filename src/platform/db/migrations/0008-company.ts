export const company: string = `
CREATE TABLE tidemark.products (
  owner text NOT NULL,
  product_id text NOT NULL,
  name text NOT NULL,
  purpose text NOT NULL,
  executor text,
  status_note text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (owner, product_id)
);

-- A change to a task that has a thread locks the thread first.
CREATE TABLE tidemark.tasks (
  task_id uuid PRIMARY KEY,
  owner text NOT NULL,
  product_id text NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  title text NOT NULL,
  -- A digest of the title's words, by which a proposal finds that it is not new.
  title_key text NOT NULL,
  description text NOT NULL,
  status text NOT NULL CHECK (status IN ('backlog', 'ready', 'in_progress', 'in_review', 'done', 'cancelled')),
  -- The manager's run that proposed it, if one did.
  proposed_by bytea,
  thread_id uuid REFERENCES tidemark.threads ON DELETE SET NULL,
  run_id uuid,
  -- The pinned checkpoint that holds its patch.
  checkpoint_id uuid,
  error bytea,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  FOREIGN KEY (owner, product_id) REFERENCES tidemark.products
);
CREATE INDEX ON tidemark.tasks (owner, product_id, title_key);
CREATE INDEX ON tidemark.tasks (thread_id) WHERE thread_id IS NOT NULL;

-- A routine's schedule, pause and runs are those of the cron with its id.
CREATE TABLE tidemark.routines (
  routine_id uuid PRIMARY KEY REFERENCES tidemark.crons ON DELETE CASCADE,
  owner text NOT NULL,
  product_id text NOT NULL,
  name text NOT NULL,
  executor text NOT NULL,
  instructions text NOT NULL,
  FOREIGN KEY (owner, product_id) REFERENCES tidemark.products,
  UNIQUE (owner, product_id, name)
);

-- What the configuration said of each product and routine when it was last applied.
CREATE TABLE tidemark.declarations (
  owner text NOT NULL,
  product_id text NOT NULL,
  -- '' for the product itself.
  routine_name text NOT NULL,
  routine_id uuid,
  fields bytea NOT NULL,
  PRIMARY KEY (owner, product_id, routine_name)
);

-- The result of each change that a manager's tool made, committed with the change.
CREATE TABLE tidemark.manager_calls (
  run_id uuid NOT NULL REFERENCES tidemark.runs ON DELETE CASCADE,
  step integer NOT NULL,
  call integer NOT NULL,
  result bytea NOT NULL,
  PRIMARY KEY (run_id, step, call)
);

CREATE INDEX ON tidemark.runs (owner, ended_at) WHERE ended_at IS NOT NULL;
`;
