import { Ajv } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import type { JsonObject } from "../../platform/json.js";

const ANNOTATIONS = /^(\$(schema|id|comment|defs)|definitions|title|description|default|examples)$/;

/** What is used of Ajv's own type, which would bring all of Ajv's declarations into every user's type check. */
export interface Validator {
  (data: unknown): boolean;
  schema: unknown;
  errors?: { instancePath: string; message?: string }[] | null;
}

/** An unknown keyword is refused, since a misspelt one would check nothing. */
export function compileSchema(schema: JsonObject): Validator {
  if (schema.$async) throw new Error("$async is not supported.");
  if (Object.keys(schema).every((key) => ANNOTATIONS.test(key))) throw new Error("has no rule, so any JSON would fit.");
  // By the standard, a number or a text fits whatever is said about properties.
  const implied = schema.properties || schema.required ? { type: "object" } : schema.items ? { type: "array" } : {};
  const options = { allErrors: true, strictTypes: false, strictTuples: false };
  const ajv = String(schema.$schema).includes("draft-07") ? new Ajv(options) : new Ajv2020(options);
  return formats.default(ajv).compile({ ...implied, ...schema });
}
