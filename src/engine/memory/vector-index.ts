import { type Database, isTransient, type Queryable } from "../../platform/db/database.js";
import { ConfigurationError, messageOf, TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import { sha256 } from "../../platform/sha256.js";
import { rootCause } from "../../sandbox/models/fetch-model.js";
import { EMBEDDING_TIMEOUT_MS } from "./embedders.js";
import { textsOf } from "./fields.js";
import type { EmbeddingsLike } from "./settings.js";

export const MAX_TEXTS = 256;

export type Vector = number[];

interface IndexParts {
  dims: number;
  fields: readonly string[];
  embedder: EmbeddingsLike;
  /** As much as the settings tell of which embedder it is. */
  name: string;
}

/** The quoted name of the schema that holds pgvector, which some hosts keep off the search path. */
async function extensionSchema(db: Queryable): Promise<string | undefined> {
  const [found] = await db.query<{ schema: string }>(
    "SELECT extnamespace::regnamespace::text AS schema FROM pg_extension WHERE extname = 'vector'",
  );
  return found?.schema;
}

async function installExtension(db: Database): Promise<string> {
  try {
    return await db.transaction(async (tx) => {
      await tx.query("SELECT pg_advisory_xact_lock(hashtext('tidemark pgvector'))");
      await tx.query("CREATE EXTENSION IF NOT EXISTS vector");
      return (await extensionSchema(tx)) as string;
    });
  } catch (error) {
    if (isTransient(error)) throw error;
    throw new ConfigurationError(
      `store.index needs the PostgreSQL extension pgvector: ${messageOf(error)}. Install it on the database's server ` +
        'and run "CREATE EXTENSION vector" as an administrator, or remove store.index.',
    );
  }
}

function failed(problem: string): TidemarkError {
  return new TidemarkError("EmbeddingFailed", "unavailable", `store.index.embed ${problem}`);
}

/** Embeds items and queries with the user's function, and compares them with pgvector. */
export class VectorIndex {
  private constructor(
    private readonly parts: IndexParts,
    private readonly schema: string,
  ) {}

  static async open(db: Database, parts: IndexParts): Promise<VectorIndex> {
    return new VectorIndex(parts, (await extensionSchema(db)) ?? (await installExtension(db)));
  }

  /** Stands for all in the settings that decides what an item's vectors are. */
  get digest(): string {
    const { dims, fields, name } = this.parts;
    return sha256(JSON.stringify([dims, fields, name])).slice(0, 16);
  }

  get coversWholeValue(): boolean {
    return this.parts.fields.includes("$");
  }

  /** The vectors of each item. Without `fields` of its own, an item has the configured ones. */
  async embedItems(items: { value: JsonObject; fields?: readonly string[] }[]): Promise<Vector[][]> {
    const texts = items.map(({ value, fields = this.parts.fields }) => textsOf(value, fields));
    const tooMany = texts.find(({ length }) => length > MAX_TEXTS);
    if (tooMany) {
      const message = `The item has ${tooMany.length} texts to embed, over the limit of ${MAX_TEXTS}. Split it up.`;
      throw new TidemarkError("InvalidRequest", "invalid", message);
    }
    const vectors: Vector[] = [];
    for (const waiting = texts.flat(); waiting.length > 0; ) {
      const some = waiting.splice(0, MAX_TEXTS);
      const made = await this.#call(() => this.parts.embedder.embedDocuments(some));
      if (!Array.isArray(made) || made.length !== some.length) throw failed("must return one vector for each text.");
      vectors.push(...made.map((vector) => this.#check(vector)));
    }
    return texts.map(({ length }) => vectors.splice(0, length));
  }

  async embedQuery(query: string): Promise<Vector> {
    return this.#check(await this.#call(() => this.parts.embedder.embedQuery(query)));
  }

  /** Tells an embedder that is down from one that refuses a certain text. */
  async requireWorking(): Promise<void> {
    await this.embedQuery("test");
  }

  /**
   * SQL for the best similarity among the vectors of `item`. It compares every one, because an approximate index loses
   * matches behind a filter, and each search is filtered by its owner. A vector of zeros scores 0, not NaN.
   */
  score(query: string): string {
    const vector = `${this.schema}.vector`;
    const distance = `embedding::${vector} OPERATOR(${this.schema}.<=>) (SELECT ${query}::text::real[]::${vector})`;
    return `SELECT max(1 - coalesce(nullif(${distance}, 'NaN'), 1)) AS score FROM tidemark.memory_vectors vectors
      WHERE vectors.item_id = item.item_id AND cardinality(embedding) = ${this.parts.dims}`;
  }

  async #call<T>(embed: () => Promise<T>): Promise<T> {
    try {
      return await abortable(Promise.resolve().then(embed), AbortSignal.timeout(EMBEDDING_TIMEOUT_MS));
    } catch (error) {
      throw failed(`failed: ${rootCause(error)}`);
    }
  }

  #check(vector: ArrayLike<number> | undefined): Vector {
    const numbers = Array.from(vector ?? [], Math.fround);
    if (numbers.length !== this.parts.dims) {
      throw failed(`returned a vector of ${numbers.length} numbers, and store.index.dims is ${this.parts.dims}.`);
    }
    if (!numbers.every(Number.isFinite)) throw failed("returned a vector with something other than finite numbers.");
    return numbers;
  }
}
