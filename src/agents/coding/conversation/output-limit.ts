import { TidemarkError } from "../../../platform/errors.js";
import { isJsonObject } from "../../../platform/json.js";
import { Excerpt } from "./excerpt.js";
import type { Block } from "./values.js";

/** Once the limit is reached, each later text still keeps this much, so that the turn can be followed to its answer. */
const LEAST_BYTES = 2048;
/** About what a block or a result costs beside its text. */
const OVERHEAD_BYTES = 256;
/** What those short texts may add in all, which takes over 20,000 of them. */
const RESERVE_BYTES = 64 * 1024 ** 2;
/** Over this many, a call's arguments are cut as one text, and not one by one. */
const MAX_ARGUMENTS = 20;

/** Holds what one turn adds to its thread to `sandbox.maxOutputBytes`, by cutting the middle out of texts. */
export class OutputLimit {
  #usedBytes = 0;
  #overheadBytes = 0;
  #hasCut = false;

  constructor(private readonly maxBytes: number = Number.POSITIVE_INFINITY) {}

  /** What the user and the model must be told. */
  get notices(): string[] {
    const notice = `The turn's output was over ${this.maxBytes} bytes, so the thread has only the beginning and the end of some of it. Write long output to a file, or raise sandbox.maxOutputBytes.`;
    return this.#hasCut ? [notice] : [];
  }

  /** For a text that will arrive in pieces. */
  excerpt(): Excerpt {
    return new Excerpt(this.#room());
  }

  /** What an excerpt has held back, once its last piece has come. */
  restOf(excerpt: Excerpt): string {
    this.#hasCut ||= excerpt.isCut;
    return excerpt.rest();
  }

  /** Counts a message, a block or a result, apart from its text. Throws when they have no end. */
  countEntry(...names: string[]): void {
    this.#overheadBytes += OVERHEAD_BYTES + Buffer.byteLength(names.join(""));
    if (this.#usedBytes + this.#overheadBytes <= this.maxBytes + RESERVE_BYTES) return;
    const message = `The turn has gone on for 64 MiB of short messages past sandbox.maxOutputBytes. Its work is kept: send another message to go on.`;
    throw new TidemarkError("TurnLimitReached", "failed", message);
  }

  cutBlock(block: Block): Block {
    if (block.type === "tool_call") return { ...block, args: this.cutArguments(block.args) };
    return block.type === "text"
      ? { ...block, text: this.cut(block.text) }
      : { ...block, reasoning: this.cut(block.reasoning) };
  }

  /** `ownLimit` is a lower limit for this kind of text. Only the mark tells of a cut that it makes. */
  cut(text: string, ownLimit: number = Number.POSITIVE_INFINITY): string {
    const room = this.#room();
    const excerpt = new Excerpt(Math.min(room, ownLimit));
    const kept = excerpt.add(text) + excerpt.rest();
    this.#usedBytes += Buffer.byteLength(kept);
    this.#hasCut ||= excerpt.isCut && room < ownLimit;
    return kept;
  }

  /** Like `cut`, for a call's arguments. Those that are short stay as they are, and a long one becomes a text. */
  cutArguments(args: unknown, ownLimit: number = Number.POSITIVE_INFINITY): unknown {
    const json = JSON.stringify(args) ?? "";
    const room = Math.min(this.#room(), ownLimit);
    if (Buffer.byteLength(json) <= room) {
      this.#usedBytes += Buffer.byteLength(json);
      return args;
    }
    const entries = isJsonObject(args) ? Object.entries(args) : [];
    const names = entries.map(([name]) => name).join("");
    if (entries.length === 0 || entries.length > MAX_ARGUMENTS || names.length > LEAST_BYTES)
      return { arguments: this.cut(json, ownLimit) };
    this.#hasCut ||= room < ownLimit;
    const shortened = entries.map(([name, value]) => {
      const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
      const kept = this.cut(text, Math.floor(room / entries.length));
      return [name, kept === text ? value : kept];
    });
    return Object.fromEntries(shortened);
  }

  #room(): number {
    return Math.max(this.maxBytes - this.#usedBytes, Math.min(this.maxBytes, LEAST_BYTES));
  }
}
