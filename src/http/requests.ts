import { z } from "zod";
import { describeIssues } from "../config/suggestions.js";
import { isId } from "../db/ids.js";
import { messageOf, TidemarkError } from "../errors.js";
import { isJsonObject, type JsonObject } from "../json.js";
import type { Call } from "./context.js";

const MAX_BODY_BYTES = 16 * 1024 * 1024;
const MAX_DEPTH = 100;
const MAX_METADATA_BYTES = 1024 * 1024;
const MAX_PAGE = 1000;

/** Passed through untouched, where a zod record would rebuild it and drop a key called `__proto__`. */
export const jsonObject = z.custom<JsonObject>(isJsonObject, "must be an object.");
export const metadata = jsonObject.refine(
  (value) => Buffer.byteLength(JSON.stringify(value)) <= MAX_METADATA_BYTES,
  "is over the limit of 1 MiB.",
);
export const id = z.string().refine(isId, "must be a UUID.");
export const ifExists = z.enum(["raise", "do_nothing"]).optional();
export const sortOrder = z.enum(["asc", "desc"]).default("desc");
export const page = {
  limit: z.coerce.number().int().min(1).max(MAX_PAGE).default(10),
  offset: z.coerce.number().int().min(0).default(0),
};
/** A boolean in a query string. */
export const flag = z.stringbool().default(false);

export function check<T>(schema: z.ZodType<T>, value: unknown, whole: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new TidemarkError("InvalidRequest", "invalid", describeIssues(result.error, whole).slice(0, 5).join(" "));
}

function tooDeep(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth >= MAX_DEPTH || Object.values(value).some((item) => tooDeep(item, depth + 1));
}

async function readBytes(c: Call): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  const refuseOver = (bytes: number): void => {
    if (bytes <= MAX_BODY_BYTES) return;
    throw new TidemarkError("BodyTooLarge", "too-large", "The request's body is over the limit of 16 MiB.");
  };
  refuseOver(Number(c.req.header("content-length") ?? 0));
  // The middleware of `http.app` may have read it, and then Hono has a copy.
  const body = c.req.raw.bodyUsed
    ? [new Uint8Array(await c.req.arrayBuffer())]
    : (c.req.raw.body?.values({ preventCancel: true }) ?? []);
  for await (const chunk of body) {
    size += chunk.length;
    refuseOver(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A field that is `null` is absent, as clients in other languages send them, unless it is one of `nullable`. */
export function withoutNulls(value: unknown, nullable: readonly string[] = []): unknown {
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).filter(([key, item]) => item !== null || nullable.includes(key)));
}

/** No text at all is an empty object. */
export function parseJson<T>(text: string | Uint8Array, schema: z.ZodType<T>, nullable?: readonly string[]): T {
  let body: unknown;
  try {
    const decoded = typeof text === "string" ? text : new TextDecoder("utf-8", { fatal: true }).decode(text);
    body = decoded === "" ? {} : JSON.parse(decoded);
  } catch (error) {
    throw new TidemarkError("MalformedJson", "malformed", `The request's body is not JSON: ${messageOf(error)}`);
  }
  if (tooDeep(body)) {
    throw new TidemarkError("InvalidRequest", "invalid", `The request's JSON is nested more than ${MAX_DEPTH} deep.`);
  }
  return check(schema, withoutNulls(body, nullable), "body");
}

export async function readBody<T>(c: Call, schema: z.ZodType<T>, nullable?: readonly string[]): Promise<T> {
  return parseJson(await readBytes(c), schema, nullable);
}

export function readQuery<T>(c: Call, schema: z.ZodType<T>): T {
  return check(schema, c.req.query(), "query");
}

/** A list in a query string: a repeated key, or one JSON array as older clients send it. */
export function readList<T>(c: Call, name: string, item: z.ZodType<T>): T[] | undefined {
  const values = c.req.queries(name)?.flatMap((value) => value.match(/[^[\]",\s]+/g) ?? []);
  return values?.length ? check(z.array(item), values, name) : undefined;
}

/** Applies the API's `select`. */
export function select<T extends object>(item: T, fields: readonly string[] | undefined): Partial<T> {
  return fields
    ? (Object.fromEntries(Object.entries(item).filter(([key]) => fields.includes(key))) as Partial<T>)
    : item;
}
