import { toSearchable } from "../../platform/db/lossless.js";
import { type Principal, userOf } from "../../platform/principal.js";

/** SQL for the rows, with an `owner` and a `thread_id`, that a principal may list. It adds its values to `values`. */
export function inVisibleThreads(principal: Principal, values: unknown[]): string {
  const bind = (value: unknown): string => `$${values.push(value)}`;
  const { groups } = userOf(principal);
  const own = `owner = ${bind(principal.owner)}`;
  const reachable =
    groups.length === 0
      ? own
      : `(${own} OR thread_id = ANY(ARRAY(
           SELECT thread_id FROM tidemark.thread_shares WHERE group_name = ANY(${bind(groups)}::text[]))))`;
  if (!principal.filter) return reachable;
  const filter = bind(toSearchable(principal.filter));
  return `${reachable} AND thread_id IN (SELECT thread_id FROM tidemark.threads WHERE metadata @> ${filter}::text::jsonb)`;
}
