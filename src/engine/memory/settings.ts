// Long-term memory. The keys under `store` are spelled as in langgraph.json.

import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { either, minutes } from "../../platform/config/values.js";
import { type OrShort, type Written, writtenAs } from "../../platform/config/written.js";
import { isJsonObject } from "../../platform/json.js";

/** Gives one vector for each text. */
export type EmbedFunction = (texts: string[]) => ArrayLike<number>[] | Promise<ArrayLike<number>[]>;

/** LangChain's `Embeddings`, as far as it is used. */
export interface EmbeddingsLike {
  embedDocuments(texts: string[]): Promise<ArrayLike<number>[]>;
  embedQuery(text: string): Promise<ArrayLike<number>>;
}

/** LangGraph's `BaseStore`, as far as it is used. */
export interface StoreLike {
  batch(operations: never): Promise<unknown>;
  start?(): unknown;
  stop?(): unknown;
}

/** A hundred years. */
export const MAX_TTL_MINUTES = 100 * 365 * 24 * 60;
/** pgvector's own limit. */
const MAX_DIMS = 16_000;

export function isBaseStore(value: unknown): value is StoreLike {
  return isJsonObject(value) && typeof value.batch === "function";
}

const ttl = section({
  /** In minutes. By default items stay for ever. */
  default_ttl: minutes.max(MAX_TTL_MINUTES).nullish(),
  /** Whether reading an item starts its time afresh. The default is true. */
  refresh_on_read: z.boolean().optional(),
  /** The default is 5. */
  sweep_interval_minutes: minutes.max(7 * 24 * 60).nullish(),
});

export interface TtlConfig extends Written<typeof ttl> {}

const builtIn = section({
  /** Turns on semantic search. */
  index: section({
    dims: z.int({ error: "must be the length of the embedding's vectors." }).min(1).max(MAX_DIMS),
    /** Or where to find one: `"./embed.ts:embed"` or `"openai:text-embedding-3-small"`. */
    embed: z.custom<EmbedFunction | EmbeddingsLike | string>(
      (value) => ["string", "function"].includes(typeof value) || isJsonObject(value),
      'must be a function, an Embeddings object, "./file.ts:export" or "provider:model".',
    ),
    /** The default is `["$"]`, the whole value. */
    fields: z.array(z.string()).default(["$"]),
  }).optional(),
  ttl: writtenAs<TtlConfig>(ttl).optional(),
  /** Where to find a `BaseStore` that replaces the built-in one: `"./store.ts:store"`. */
  path: z.string().optional(),
}).refine(({ path, index, ttl }) => !(path && (index || ttl)), {
  path: ["path"],
  error: "a custom store does its own indexing and expiry. Remove index and ttl.",
});

export interface StoreConfig extends Written<typeof builtIn> {}
export type MemorySettings = z.output<typeof builtIn> | StoreLike;

export const longTermMemory = writtenAs<StoreConfig | StoreLike, MemorySettings>(
  either((value) => (isBaseStore(value) ? z.custom<StoreLike>() : builtIn)),
).optional();

const scope = section({
  namespace: z
    .array(z.string().regex(/^[^.]+$/, "a label must not be empty or hold a dot."))
    .min(1)
    .default(["memories"]),
  readOnly: z.boolean().default(false),
});

const scopeOrOff: OrShort<typeof scope, boolean, z.output<typeof scope> | null> = writtenAs(
  z.preprocess((value) => (value === true ? {} : value === false ? null : value), scope.nullable()),
);

/** For each agent that can have memory. Once checked, `null` is off and `undefined` leaves it to the `store`. */
export const memoryOptions = {
  /** Gives the agent tools for its user's long-term memory. The default is true if the configuration has a `store`. */
  memory: scopeOrOff.optional(),
};

export interface AgentMemoryConfig extends Written<z.ZodObject<typeof memoryOptions>> {}

export const DEFAULT_SCOPE = scope.parse({});
