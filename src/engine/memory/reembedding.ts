// Keeps items' vectors those of the embedder in use, since the vectors of two embedders cannot be compared.

import type { Database, Queryable } from "../../platform/db/database.js";
import { fromSearchable } from "../../platform/db/lossless.js";
import { messageOf, TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { onceDone } from "../../platform/lifecycle/once-done.js";
import { textFields, textsOf } from "./fields.js";
import { MAX_TEXTS, type Vector, type VectorIndex } from "./vector-index.js";

const BATCH = 32;
const SAMPLES = 4;
/** Hosted models repeat a vector only to within a small fraction of its length. */
const TOLERANCE = 0.05;
/** The embedder of items that were stored with neither their embedder nor their fields. */
const UNKNOWN = "unknown";

interface Stored {
  item_id: number;
  namespace: string;
  key: string;
  value: JsonObject;
  index_fields: string | null;
  embedded_by: string;
  version: string;
}

interface Embedded {
  vectors: Vector[];
  fields: string[] | undefined;
}

/** Conditions on `tidemark.memory_items`. */
export type Scope = (bind: (value: unknown) => string) => string[];

const COLUMNS = "item_id, namespace, key, value, index_fields, embedded_by, updated_at::text AS version";
const VECTORS =
  "SELECT json_agg(embedding ORDER BY position)::text FROM tidemark.memory_vectors WHERE item_id = item.item_id";

/** A condition for the items that another embedder, or none, has embedded. Unlike `<>`, it can use the index. */
export function notEmbeddedBy(tag: string): string {
  return `(embedded_by < ${tag} OR embedded_by > ${tag})`;
}

/** Call with the item's row locked. */
export async function replaceVectors(tx: Queryable, itemId: number, vectors: Vector[]): Promise<void> {
  await tx.query("DELETE FROM tidemark.memory_vectors WHERE item_id = $1", [itemId]);
  if (vectors.length === 0) return;
  await tx.query(
    `INSERT INTO tidemark.memory_vectors
     SELECT $1, position, vector::real[] FROM unnest($2::text[]) WITH ORDINALITY AS given(vector, position)`,
    [itemId, vectors.map((vector) => `{${vector}}`)],
  );
}

function isSame(a: Vector, b: Vector = []): boolean {
  const apart = Math.hypot(...a.map((number, at) => number - (b[at] ?? 0)));
  return a.length === b.length && apart <= TOLERANCE * Math.hypot(...a);
}

function areSame(stored: Vector[], made: Vector[]): boolean {
  return stored.length === made.length && stored.every((vector, at) => isSame(vector, made[at]));
}

function ownFields({ index_fields }: Stored): string[] | undefined {
  return index_fields === null ? undefined : JSON.parse(index_fields);
}

export function indexIncomplete(problem: string): TidemarkError {
  const message = `Some items have no vectors from the present store.index yet, so this search would miss them. ${problem}`;
  return new TidemarkError("IndexIncomplete", "unavailable", message);
}

export class Reembedding {
  /** What `embedded_by` holds for this embedder. */
  readonly tag: () => Promise<string> = onceDone(() => this.#identify());

  constructor(
    private readonly db: Database,
    private readonly index: VectorIndex,
  ) {}

  /** Embeds the items in a scope that need it, until `signal` aborts. One that fails does not hold up the others. */
  async catchUp(scope: Scope, signal: AbortSignal): Promise<void> {
    const tag = await this.tag();
    let failure: TidemarkError | undefined;
    for (let after = 0; !signal.aborted; ) {
      const values: unknown[] = [tag, after];
      const conditions = [notEmbeddedBy("$1"), "item_id > $2", ...scope((value) => `$${values.push(value)}`)];
      const items = await this.#select(`${conditions.join(" AND ")} ORDER BY item_id LIMIT ${BATCH}`, values);
      if (items.length === 0) break;
      after = items.at(-1)?.item_id ?? after;
      const together = await this.#embed(items).catch(() => undefined);
      for (const [at, item] of items.entries()) {
        if (signal.aborted) break;
        try {
          const [vectors = []] = together ? [together[at]] : await this.#embed([item]);
          await this.#save(item, tag, await this.#withFields(item, vectors));
        } catch (error) {
          if (!(error instanceof TidemarkError)) throw error;
          await this.index.requireWorking();
          const name = JSON.stringify(item.namespace + item.key);
          failure ??= indexIncomplete(`Put again or delete the item ${name}, which fails: ${messageOf(error)}`);
        }
      }
    }
    if (failure) throw failure;
  }

  /**
   * The same settings can stand for another model, as when a function reads a variable or an address serves another.
   * So a tag is taken over only if this embedder gives a few of its items the vectors that they have.
   */
  async #identify(): Promise<string> {
    const { digest } = this.index;
    const used = await this.db.query<{ tag: string }>(
      "SELECT DISTINCT embedded_by AS tag FROM tidemark.memory_items WHERE embedded_by LIKE $1",
      [`${digest}.%`],
    );
    const numbers = used.map(({ tag }) => Number(tag.split(".")[1])).sort((a, b) => b - a);
    for (const number of numbers) if (await this.#reproduces(`${digest}.${number}`)) return `${digest}.${number}`;
    return `${digest}.${(numbers[0] ?? 0) + 1}`;
  }

  async #reproduces(tag: string): Promise<boolean> {
    const end = (order: string): string => `(SELECT item_id FROM tidemark.memory_items item WHERE embedded_by = $1
      AND EXISTS (SELECT FROM tidemark.memory_vectors WHERE item_id = item.item_id) ORDER BY 1 ${order} LIMIT ${SAMPLES})`;
    // One statement, so that each value comes with its own vectors.
    const items = await this.db.query<Stored & { vectors: string }>(
      `SELECT ${COLUMNS}, (${VECTORS}) AS vectors FROM tidemark.memory_items item
       WHERE item_id IN (${end("ASC")} UNION ${end("DESC")})`,
      [tag],
    );
    const made = await this.#embed(items).catch(async () => {
      await this.index.requireWorking();
      // A model that works, and yet refuses these again, is not the one that embedded them.
      return this.#embed(items).catch(() => []);
    });
    return items.every((item, at) => areSame(JSON.parse(item.vectors), made[at] ?? []));
  }

  #select(where: string, values: unknown[]): Promise<Stored[]> {
    return this.db.query<Stored>(`SELECT ${COLUMNS} FROM tidemark.memory_items WHERE ${where}`, values);
  }

  #embed(items: Stored[]): Promise<Vector[][]> {
    return this.index.embedItems(items.map((item) => ({ value: fromSearchable(item.value), fields: ownFields(item) })));
  }

  /**
   * An item whose fields were not recorded may have been put with its own. They are the ones whose texts give its old
   * vectors. They are looked for only if the configured ones cover the whole value or cannot be what was used, since
   * otherwise the embedder would be sent texts that were kept from it.
   */
  async #withFields(item: Stored, vectors: Vector[]): Promise<Embedded> {
    const usual = { vectors, fields: ownFields(item) };
    if (item.embedded_by !== UNKNOWN) return usual;
    const [row] = await this.db.query<{ vectors: string | null }>(
      `SELECT (${VECTORS}) AS vectors FROM tidemark.memory_items item WHERE item_id = $1`,
      [item.item_id],
    );
    const old: Vector[] = JSON.parse(row?.vectors ?? "[]");
    if (areSame(old, vectors) || (old.length === vectors.length && !this.index.coversWholeValue)) return usual;
    if (vectors.length > 0 && old[0]?.length !== vectors[0]?.length) return usual;
    const value = fromSearchable(item.value);
    const candidates = textFields(value)
      .filter((field) => textsOf(value, [field]).length === 1)
      .slice(0, MAX_TEXTS);
    const made = await this.index.embedItems(candidates.map((field) => ({ value, fields: [field] })));
    const matched = old.map((vector) => candidates[made.findIndex(([each]) => isSame(vector, each))]);
    const recovered = matched.every((field) => field !== undefined);
    if (!recovered && vectors.length > 0) return usual;
    const fields = recovered ? [...new Set(matched as string[])] : candidates;
    return { fields, vectors: (await this.index.embedItems([{ value, fields }])).flat() };
  }

  /** An item that has been put since it was read has its vectors already. */
  #save({ item_id, version }: Stored, tag: string, { vectors, fields }: Embedded): Promise<void> {
    return this.db.transaction(async (tx) => {
      const updated = await tx.query(
        `UPDATE tidemark.memory_items SET embedded_by = $3, index_fields = $4
         WHERE item_id = $1 AND updated_at = $2::text::timestamptz RETURNING 1`,
        [item_id, version, tag, fields ? JSON.stringify(fields) : null],
      );
      if (updated.length > 0) await replaceVectors(tx, item_id, vectors);
    });
  }
}
