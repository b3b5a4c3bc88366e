export const graphs: string = `
-- The short entries of the head's values, which is what a search by values can find: see searchable-values.ts.
ALTER TABLE tidemark.threads ADD searchable_values jsonb NOT NULL DEFAULT '{}';
CREATE INDEX ON tidemark.threads USING gin (searchable_values jsonb_path_ops);
`;
