// Only the conditions that were asked for are in a statement, so that the planner can choose the index for them.
import { inVisibleThreads } from "../auth/visible-threads.js";
import type { Page } from "../db/database.js";
import { toSearchable } from "../db/lossless.js";
import type { JsonObject } from "../json.js";
import type { Principal } from "../principal.js";
import { foldText, mentions } from "./input-text.js";

export const THREAD_STATUSES = ["idle", "busy", "interrupted", "error"] as const;
export const THREAD_ORDERS = ["thread_id", "status", "created_at", "updated_at", "state_updated_at"] as const;
export type ThreadStatus = (typeof THREAD_STATUSES)[number];

export interface ThreadFilter {
  ids?: string[];
  status?: ThreadStatus;
  metadata?: JsonObject;
  values?: JsonObject;
  /** A phrase in its title or in what it was sent, or the start of its id. */
  query?: string;
}

export interface ThreadSearch extends ThreadFilter, Page {
  sort_by: (typeof THREAD_ORDERS)[number];
  sort_order: "asc" | "desc";
}

type Statement = [text: string, values: unknown[]];

function matching(principal: Principal, { ids, status, query, metadata = {}, values = {} }: ThreadFilter): Statement {
  const parameters: unknown[] = [];
  const bind = (value: unknown): string => `$${parameters.push(value)}`;
  const contains = (column: string, wanted: JsonObject): string | false =>
    Object.keys(wanted).length > 0 && `${column} @> ${bind(toSearchable(wanted))}::text::jsonb`;
  const conditions = [
    `${inVisibleThreads(principal, parameters)} AND NOT temporary`,
    ids?.length && `thread_id = ANY(${bind(ids)}::uuid[])`,
    status && `status = ${bind(status)}`,
    query && mentions(bind(foldText(query))),
    contains("metadata", metadata),
    contains("searchable_values", values),
  ];
  return [`FROM tidemark.threads WHERE ${conditions.filter(Boolean).join(" AND ")}`, parameters];
}

export function searchStatement(principal: Principal, columns: string, query: ThreadSearch): Statement {
  const [from, values] = matching(principal, query);
  const order = [...new Set([query.sort_by, "thread_id"])].map((column) => `${column} ${query.sort_order}`);
  return [
    `SELECT ${columns} ${from} ORDER BY ${order.join(", ")} LIMIT $${values.length + 1} OFFSET $${values.length + 2}`,
    [...values, query.limit, query.offset],
  ];
}

export function countStatement(principal: Principal, filter: ThreadFilter): Statement {
  const [from, values] = matching(principal, filter);
  return [`SELECT count(*) ${from}`, values];
}
