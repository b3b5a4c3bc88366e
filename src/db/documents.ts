// A thread's state is stored after every step and is mostly the same as the last one. A document is therefore a small
// tree over content-addressed parts that all of the thread's documents share, and storage follows what changed.
import { createHash } from "node:crypto";
import { CheckpointDamaged } from "../errors.js";
import { isJsonObject } from "../json.js";
import type { Queryable } from "./database.js";
import { fromBytes } from "./lossless.js";

/** A part's digest, a literal value, an object's entries, a list's items, or lists to concatenate. */
export type DocumentNode =
  string | { v: unknown } | { o: [string, DocumentNode][] } | { a: DocumentNode[] } | { c: DocumentNode[] };

/** Full groups of a list never change when it grows, so appending rewrites only the tails. */
const GROUP = 16;
/** Shorter nodes stay inline, where they cost less than a row would. */
const INLINE_ITEM = 96;
const INLINE_BRANCH = 1024;
const MAX_SPLIT_DEPTH = 8;

function digestOf(text: string | Uint8Array): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 22);
}

/** Parts that a document needs and the database may lack, by digest. */
export type NewParts = Map<string, string>;

/** Encodes the documents of one thread. Their parts must be saved in the order they were encoded. */
export class DocumentWriter {
  readonly #known: Set<string>;

  constructor(stored: Iterable<string> = []) {
    this.#known = new Set(stored);
  }

  /** Returns the root node as JSON, and adds to `parts` those it has not given out before. */
  encode(document: unknown, parts: NewParts): string {
    const share = (text: string, inline: number): string => {
      if (text.length <= inline) return text;
      const digest = digestOf(text);
      if (!this.#known.has(digest)) parts.set(digest, text);
      this.#known.add(digest);
      return `"${digest}"`;
    };
    const literal = (value: unknown): string => share(`{"v":${JSON.stringify(value) ?? "null"}}`, INLINE_ITEM);
    const list = (tag: "a" | "c", nodes: string[], tails: string[]): string => {
      const join = (group: string[]): string => `{"${tag}":[${group.join(",")}]}`;
      const groups: string[] = [];
      while (nodes.length >= (groups.length + 1) * GROUP) {
        groups.push(share(join(nodes.slice(groups.length * GROUP, (groups.length + 1) * GROUP)), 0));
      }
      const rest = [join(nodes.slice(groups.length * GROUP)), ...tails];
      return groups.length > 0 ? list("c", groups, rest) : `{"c":[${rest.join(",")}]}`;
    };
    const node = (value: unknown, depth: number): string => {
      if (Array.isArray(value) && value.some((item) => typeof item !== "number")) {
        return share(list("a", Array.from(value, literal), []), INLINE_BRANCH);
      }
      if (!isJsonObject(value) || depth >= MAX_SPLIT_DEPTH || typeof value.toJSON === "function") return literal(value);
      const entries = Object.entries(value)
        .filter(([, item]) => item !== undefined)
        .map(([key, item]) => `[${JSON.stringify(key)},${node(item, depth + 1)}]`);
      return share(`{"o":[${entries.join(",")}]}`, INLINE_BRANCH);
    };
    return node(document, 0);
  }
}

export async function saveParts(db: Queryable, threadId: string, parts: NewParts): Promise<void> {
  if (parts.size === 0) return;
  await db.query(
    `INSERT INTO tidemark.parts (thread_id, digest, body)
     SELECT $1, digest, convert_to(body, 'UTF8') FROM unnest($2::text[], $3::text[]) AS part (digest, body)
     ON CONFLICT DO NOTHING`,
    [threadId, [...parts.keys()], [...parts.values()]],
  );
}

function children(node: Exclude<DocumentNode, string>): DocumentNode[] {
  if ("v" in node) return [];
  if ("o" in node) return node.o.map(([, child]) => child);
  return "a" in node ? node.a : node.c;
}

/** Reads the documents of one thread. It keeps the last one's parts, so reading the next fetches only what is new. */
export class DocumentReader {
  #parts = new Map<string, DocumentNode>();

  constructor(
    private readonly db: Queryable,
    private readonly threadId: string,
  ) {}

  /** The parts of the last document read. */
  get digests(): Iterable<string> {
    return this.#parts.keys();
  }

  async read<T>(root: DocumentNode): Promise<T> {
    const parts = new Map<string, DocumentNode>();
    for (let level = [root]; level.length > 0; ) {
      const wanted = level.filter((node): node is string => typeof node === "string" && !parts.has(node));
      await this.#fetch(wanted.filter((digest) => !this.#parts.has(digest)));
      level = level.flatMap((node) => {
        if (typeof node !== "string") return children(node);
        if (parts.has(node)) return [];
        const part = this.#parts.get(node);
        if (!part) throw new CheckpointDamaged(`Part ${node} of thread ${this.threadId} is missing or damaged.`);
        parts.set(node, part);
        return [part];
      });
    }
    this.#parts = parts;
    const build = (node: DocumentNode): unknown => {
      if (typeof node === "string") return build(parts.get(node) as DocumentNode);
      if ("v" in node) return node.v;
      if ("o" in node) return Object.fromEntries(node.o.map(([key, child]) => [key, build(child)]));
      return "a" in node ? node.a.map(build) : node.c.flatMap(build);
    };
    return build(root) as T;
  }

  async #fetch(digests: string[]): Promise<void> {
    if (digests.length === 0) return;
    const rows = await this.db.query<{ digest: string; body: Uint8Array }>(
      "SELECT digest, body FROM tidemark.parts WHERE thread_id = $1 AND digest = ANY($2::text[])",
      [this.threadId, digests],
    );
    for (const { digest, body } of rows) if (digestOf(body) === digest) this.#parts.set(digest, fromBytes(body));
  }
}
