import { isDeepStrictEqual } from "node:util";
import { Ajv, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { CheckResult } from "../report.js";
import type { PlayedTurn } from "../turn.js";
import { show } from "./text.js";

const ANNOTATIONS = /^(\$(schema|id|comment|defs)|definitions|title|description|default|examples)$/;

/** An unknown keyword is refused, since a misspelt one would check nothing. */
export function compileSchema(schema: JsonObject): ValidateFunction {
  if (schema.$async) throw new Error("$async is not supported.");
  if (Object.keys(schema).every((key) => ANNOTATIONS.test(key))) throw new Error("has no rule, so any JSON would fit.");
  // By the standard, a number or a text fits whatever is said about properties.
  const implied = schema.properties || schema.required ? { type: "object" } : schema.items ? { type: "array" } : {};
  const options = { allErrors: true, strictTypes: false, strictTuples: false };
  const ajv = String(schema.$schema).includes("draft-07") ? new Ajv(options) : new Ajv2020(options);
  return formats.default(ajv).compile({ ...implied, ...schema });
}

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

export function checkSchema({ values, reply }: PlayedTurn, validate: ValidateFunction): CheckResult {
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
