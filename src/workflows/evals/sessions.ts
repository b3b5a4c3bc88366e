import { suggest } from "../../platform/config/suggestions.js";
import { ConfigurationError } from "../../platform/errors.js";

export interface Selectable {
  name: string;
  sessionId?: string;
  tags: string[];
}

/** A case is selected if it has one of the names, when there are any, and one of the tags, when there are any. */
export interface Selection {
  names?: readonly string[];
  tags?: readonly string[];
}

function requireKnown(kind: string, wanted: readonly string[], known: string[]): void {
  const unknown = wanted.find((each) => !known.includes(each));
  if (unknown === undefined) return;
  const advice = known.length > 0 ? suggest(unknown, [...new Set(known)].slice(0, 50)) : `No case has a ${kind}.`;
  throw new ConfigurationError(`No case has the ${kind} ${JSON.stringify(unknown)}. ${advice}`);
}

/** Groups cases into sessions, in the file's order. Each goes from its first turn to the last that is selected. */
export function selectSessions<Case extends Selectable>(cases: Case[], { names = [], tags = [] }: Selection): Case[][] {
  requireKnown(
    "name",
    names,
    cases.map((each) => each.name),
  );
  requireKnown(
    "tag",
    tags,
    cases.flatMap((each) => each.tags),
  );
  const selected = (each: Case): boolean =>
    (names.length === 0 || names.includes(each.name)) &&
    (tags.length === 0 || tags.some((tag) => each.tags.includes(tag)));

  const sessions = new Map<string | Case, Case[]>();
  for (const each of cases) {
    const key = each.sessionId ?? each;
    sessions.set(key, [...(sessions.get(key) ?? []), each]);
  }
  const needed = [...sessions.values()]
    .map((turns) => turns.slice(0, turns.findLastIndex(selected) + 1))
    .filter((turns) => turns.length > 0);
  if (needed.length === 0) throw new ConfigurationError("No case has both one of those names and one of those tags.");
  return needed;
}
