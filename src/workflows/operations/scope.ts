/** Whose figures are wanted. `null` is the whole installation. */
export type Scope = string | null;

/** SQL for the rows of a scope, which is the statement's first value. */
export const IN_SCOPE = "($1::text IS NULL OR owner = $1)";
