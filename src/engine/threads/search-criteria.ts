// The parts of a search that a thread's row cannot always answer: its values, and the text that it was sent.
import pLimit from "p-limit";
import type { Queryable } from "../../platform/db/database.js";
import { escapeText, fromBytes, toSearchable } from "../../platform/db/lossless.js";
import type { JsonObject } from "../../platform/json.js";
import { foldText, IS_CUT, inputMentions, mentions } from "./input-text.js";
import { containsValues, leftOut, OUTDATED, UNNAMED } from "./searchable-values.js";
import { currentValues } from "./stored-state.js";

const STATES_AT_ONCE = 4;
const INPUTS_AT_ONCE = 20;
/** Each is four look-ups in the index. Further keys narrow a search only once a state is read. */
const MAX_INDEXED_KEYS = 16;

export type Bind = (value: unknown) => string;

/** The first three give conditions on `tidemark.threads`. */
export interface Criterion {
  /** The row shows that the thread matches. */
  certain(bind: Bind): string;
  /** The row does not rule a match out. */
  possible(bind: Bind): string;
  /** The row leaves out something that may matter. It is quick to find that no row does. */
  partial(bind: Bind): string;
  /** Reads what the rows leave out, and returns the ids of those that match. */
  confirm(db: Queryable, threadIds: string[], signal: AbortSignal): Promise<string[]>;
}

export function byValues(wanted: JsonObject): Criterion {
  const entries = Object.entries(wanted).slice(0, MAX_INDEXED_KEYS);
  const has = (bind: Bind, json: string): string => `searchable_values @> ${bind(json)}::text::jsonb`;
  const lacks = (bind: Bind, key: string, value: unknown): string =>
    `${has(bind, leftOut(key, value))} OR ((${has(bind, UNNAMED)} OR ${has(bind, OUTDATED)})
       AND NOT searchable_values ? ${bind(escapeText(key))}::text)`;
  return {
    certain: (bind) => has(bind, toSearchable(wanted)),
    possible: (bind) =>
      entries
        .map(([key, value]) => `(${has(bind, toSearchable({ [key]: value }))} OR ${lacks(bind, key, value)})`)
        .join(" AND "),
    partial: (bind) =>
      Object.keys(wanted).length > entries.length
        ? "true"
        : entries.map(([key, value]) => lacks(bind, key, value)).join(" OR "),
    async confirm(db, threadIds, signal) {
      const limit = pLimit(STATES_AT_ONCE);
      const matches = async (threadId: string): Promise<boolean> => {
        signal.throwIfAborted();
        return containsValues(await currentValues(db, threadId), wanted);
      };
      const verdicts = await Promise.all(threadIds.map((threadId) => limit(matches, threadId)));
      return threadIds.filter((_, at) => verdicts[at]);
    },
  };
}

const CUT_INPUTS = `FROM tidemark.runs JOIN tidemark.input_texts USING (run_id) WHERE ${IS_CUT}`;

export function byText(query: string): Criterion {
  const phrase = foldText(query);
  const partial = `EXISTS (SELECT ${CUT_INPUTS} AND runs.thread_id = threads.thread_id)`;
  return {
    certain: (bind) => mentions(bind(phrase)),
    possible: (bind) => `(${partial} OR ${mentions(bind(phrase))})`,
    partial: () => partial,
    async confirm(db, threadIds, signal) {
      const runs = await db.query<{ run_id: string }>(`SELECT run_id ${CUT_INPUTS} AND thread_id = ANY($1::uuid[])`, [
        threadIds,
      ]);
      const found: string[] = [];
      for (let from = 0; from < runs.length; from += INPUTS_AT_ONCE) {
        signal.throwIfAborted();
        const requests = await db.query<{ thread_id: string; request: Uint8Array }>(
          `SELECT thread_id, coalesce(body, request) AS request
           FROM tidemark.runs LEFT JOIN tidemark.long_requests USING (run_id) WHERE run_id = ANY($1::uuid[])`,
          [runs.slice(from, from + INPUTS_AT_ONCE).map(({ run_id }) => run_id)],
        );
        for (const { thread_id, request } of requests) {
          if (inputMentions(fromBytes<{ input?: unknown }>(request).input, phrase)) found.push(thread_id);
        }
      }
      return found;
    },
  };
}
