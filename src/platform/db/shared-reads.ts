import { setImmediate as nextTurn } from "node:timers/promises";
import type { Queryable } from "./database.js";

/**
 * Sends equal queries that are made in one turn of the event loop once, so the readers of a run cost the database as
 * much as one. A query never joins one that has been sent, whose answer could be stale. Callers share the rows.
 */
export function sharingReads(db: Queryable): Queryable {
  const unsent = new Map<string, Promise<unknown[]>>();
  return {
    script: (text) => db.script(text),
    query: <Row>(text: string, values?: readonly unknown[]): Promise<Row[]> => {
      const key = JSON.stringify(values) + text;
      const rows =
        unsent.get(key) ??
        nextTurn().then(() => {
          unsent.delete(key);
          return db.query(text, values);
        });
      unsent.set(key, rows);
      return rows as Promise<Row[]>;
    },
  };
}
