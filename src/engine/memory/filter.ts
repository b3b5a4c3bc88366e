// Turns a search's filter into SQL. Field names and operands only ever travel as parameters.
import { escapeText, toSearchable } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

/** Adds a parameter, and returns its placeholder. */
export type Bind = (value: unknown) => string;

const MAX_CONDITIONS = 100;
const ORDERINGS = new Map(Object.entries({ $gt: ">", $gte: ">=", $lt: "<", $lte: "<=" }));
const OPERATORS = ["$eq", "$ne", ...ORDERINGS.keys(), "$in", "$nin"];

function invalid(message: string): TidemarkError {
  return new TidemarkError("InvalidRequest", "invalid", `filter: ${message}`);
}

function condition(path: string[], operator: string, operand: unknown, bind: Bind): string {
  const field = `(value${path.map((name) => ` -> ${bind(escapeText(name))}::text`).join("")})`;
  const given = `(${bind(toSearchable({ operand }))}::text::jsonb -> 'operand')`;
  if (operator === "$eq") return `${field} = ${given}`;
  if (operator === "$ne") return `${field} IS DISTINCT FROM ${given}`;
  if (operator === "$in" || operator === "$nin") {
    if (!Array.isArray(operand)) throw invalid(`${operator} takes a list.`);
    return `(${field} IN (SELECT jsonb_array_elements(${given}))) IS ${operator === "$in" ? "TRUE" : "NOT TRUE"}`;
  }
  const sign = ORDERINGS.get(operator);
  if (!sign) throw invalid(`${JSON.stringify(operator.slice(0, 50))} is no operator. Use ${OPERATORS.join(", ")}.`);
  if (typeof operand === "number") return `jsonb_typeof(${field}) = 'number' AND ${field} ${sign} ${given}`;
  if (typeof operand !== "string") throw invalid(`${operator} takes a number or a string.`);
  return `jsonb_typeof(${field}) = 'string' AND (${field} #>> '{}') COLLATE "C" ${sign} (${given} #>> '{}')`;
}

function* comparisons(path: string[], wanted: unknown): Generator<[string[], string, unknown]> {
  if (!isJsonObject(wanted) || Object.keys(wanted).length === 0) return yield [path, "$eq", wanted];
  for (const [name, inner] of Object.entries(wanted)) {
    if (name.startsWith("$")) yield [path, name, inner];
    else yield* comparisons([...path, name], inner);
  }
}

/** Conditions on the column `value`, all of which must hold. */
export function filterConditions(filter: JsonObject, bind: Bind): string[] {
  const all = Object.entries(filter).flatMap(([name, wanted]) => [...comparisons([name], wanted)]);
  if (all.length > MAX_CONDITIONS) throw invalid(`it has more than ${MAX_CONDITIONS} conditions.`);
  return all.map((comparison) => condition(...comparison, bind));
}
