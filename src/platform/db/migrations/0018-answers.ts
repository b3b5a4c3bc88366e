export const answers: string = `
-- The thread has gone on from it, though it may have no later checkpoint: in a fork, or after pruning or a rollback.
ALTER TABLE tidemark.checkpoints ADD passed boolean NOT NULL DEFAULT false;

-- A run has been deleted, and the parts that only it used are still there.
ALTER TABLE tidemark.threads ADD loose_parts boolean NOT NULL DEFAULT false;
`;
