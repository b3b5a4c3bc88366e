import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Validator } from "../json-schema.js";
import type { CheckResult } from "../report.js";
import type { PlayedTurn } from "../turn.js";
import { show } from "./text.js";

/** A model's JSON, bare or in a Markdown code block. `undefined` if there is none. */
export function readJsonIn(text: string): unknown {
  for (const candidate of [text, /```(?:json)?\s*\n([\s\S]*?)```/.exec(text)?.[1]]) {
    try {
      return JSON.parse(candidate ?? "");
    } catch {
      // The next form may fit.
    }
  }
  return undefined;
}

export function checkSchema({ values, reply }: PlayedTurn, validate: Validator): CheckResult {
  const data = values.structured_response ?? values.structuredResponse ?? readJsonIn(reply);
  const passed = data !== undefined && validate(data);
  const problems = validate.errors
    ?.slice(0, 5)
    .map(({ instancePath, message }) => `${instancePath || "it"} ${message}`);
  const why = passed ? "" : `, where ${problems?.join("; ")}`;
  return {
    check: "jsonSchema",
    passed,
    expected: `JSON that fits ${show(validate.schema)}`,
    actual: data === undefined ? `not JSON: ${show(reply)}` : show(data) + why,
  };
}

/** An object may have more keys than `part` has. A list must have as many items. */
export function includesPart(whole: unknown, part: unknown): boolean {
  if (part instanceof RegExp) return typeof whole === "string" && whole.search(part) >= 0;
  if (Array.isArray(part)) {
    return (
      Array.isArray(whole) && whole.length === part.length && part.every((item, at) => includesInner(whole[at], item))
    );
  }
  if (!isJsonObject(part)) return whole === part;
  return isJsonObject(whole) && Object.entries(part).every(([key, item]) => includesInner(whole[key], item));
}

/** Within a part, `{}` stands for an empty object, and a date for its JSON. Either would otherwise fit any object. */
function includesInner(whole: unknown, part: unknown): boolean {
  if (part instanceof Date) return whole === part.toJSON();
  const empty = isJsonObject(part) && !(part instanceof RegExp) && Object.keys(part).length === 0;
  return empty ? isDeepStrictEqual(whole, part) : includesPart(whole, part);
}

export function checkValues({ values }: PlayedTurn, part: JsonObject): CheckResult {
  const actual = show(Object.fromEntries(Object.keys(part).map((key) => [key, values[key]])));
  return { check: "values", passed: includesPart(values, part), expected: show(part), actual };
}
