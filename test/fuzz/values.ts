// Values for a JSON Schema: mostly right, and awkward or plainly wrong as often as `wildness` says.
import type { Schema } from "../../src/http/openapi/json-schema.js";
import { draw } from "../cluster/faults/plan.js";

/** None is a host's name or a URL that could be looked up, whichever field it lands in. */
const TEXTS = [
  "",
  " ",
  "a",
  "0",
  "-1",
  "*",
  "..",
  "../x",
  "/",
  "%",
  "%ff",
  "_",
  "\\",
  "a.b",
  "a|b:c",
  "true",
  "null",
  "latest",
  "\0",
  "a\0b",
  "\ud800",
  "\udfff\ud800",
  "\\u0000",
  "\ufdd0",
  "😀",
  "\r\nx: y",
  "'); --",
  '"',
  "{}",
  "[",
  "$1",
  "__proto__",
  "constructor",
  "toString",
  "__start__",
  "__end__",
  "values.x",
  "x".repeat(300),
  "é".repeat(5000),
  "00000000-0000-0000-0000-000000000000",
  "0000-01-01T00:00:00Z",
  "9999-12-31T23:59:59-23:59",
  "9".repeat(30),
];
const NUMBERS = [0, 1, 2, -1, 0.5, 1e-320, 100, 2 ** 31 - 1, 2 ** 31, -(2 ** 31), 2 ** 53 - 1, 2 ** 63, 1e308];
/** Keys that mean something somewhere in the server. */
const KEYS = [
  "messages",
  "content",
  "role",
  "type",
  "id",
  "resume",
  "update",
  "goto",
  "node",
  "input",
  "graph",
  "decisions",
  "configurable",
  "checkpoint_id",
  "checkpoint_ns",
  "thread_id",
  "run_id",
  "assistant_id",
  "graph_id",
  "tags",
  "recursion_limit",
  "metadata",
  "namespace",
  "limit",
  "lc",
  "kwargs",
  "log",
  "$eq",
  "$gt",
  "$in",
  "__interrupt__",
];

const FOCUSED_WILDNESS = 20;

/** Values that work, by the name of the field that takes them. */
export type Hints = Record<string, readonly unknown[]>;

export class Values {
  hints: Hints = {};
  /** In how many of a hundred choices it leaves the path that works. At 0 it sends only what is required. */
  wildness = 0;
  /** The one field that is awkward in an otherwise plain request, so that no other refusal hides what it does. */
  focus: string | undefined;
  #draws = 0;

  constructor(
    private readonly seed: number,
    private readonly named: Record<string, Schema>,
  ) {}

  below(limit: number): number {
    return draw(this.seed, String(this.#draws++), limit);
  }

  chance(percent: number): boolean {
    return this.below(100) < percent;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  text(): string {
    if (this.chance(25)) return "a\0\ud800";
    return this.pick(
      this.chance(15)
        ? Object.values(this.hints)
            .flat()
            .filter((hint) => typeof hint === "string")
        : TEXTS,
    );
  }

  json(depth = 0): unknown {
    const kind = this.below(depth < 3 ? 7 : 4);
    if (kind < 2) return this.text();
    if (kind < 4) return this.pick(kind === 2 ? NUMBERS : [null, true, false]);
    return kind === 4 ? this.#some(() => this.json(depth + 1)) : this.#record(() => this.json(depth + 1));
  }

  of(schema: Schema, name = ""): unknown {
    if (name === this.focus && this.wildness === 0) {
      this.wildness = FOCUSED_WILDNESS;
      const value = this.of(schema);
      this.wildness = 0;
      return value;
    }
    if (this.chance(this.wildness / 4)) return this.json();
    const hints = this.hints[name];
    if (hints && !this.chance(this.wildness)) return this.pick(hints);
    if (schema.$ref) return this.of(this.named[schema.$ref.split("/").at(-1) ?? ""] ?? {});
    const choices = schema.anyOf ?? schema.oneOf ?? schema.allOf;
    if (choices) return this.of(this.pick(choices), name);
    if (schema.enum || schema.const !== undefined) return this.pick(schema.enum ?? [schema.const]);
    switch (this.pick([schema.type].flat())) {
      case "null":
        return null;
      case "boolean":
        return this.chance(50);
      case "integer":
      case "number":
        return this.#number(schema);
      case "string":
        if (schema.format === "uuid" && !this.chance(this.wildness)) return this.pick(this.hints.thread_id ?? []);
        return this.wildness ? this.text() : "a";
      case "array":
        return this.#some(() => this.of((schema.items ?? {}) as Schema, `${name}[]`), schema.minItems);
      case "object":
        return this.#object(schema);
      default:
        return this.json();
    }
  }

  /** Whether to send something that is optional. */
  includes(name: string): boolean {
    if (name === this.focus) return true;
    return this.wildness === 0
      ? name in this.hints && ALWAYS.includes(name)
      : this.chance(ALWAYS.includes(name) ? 85 : 25);
  }

  #number({ minimum = 1, maximum = Number.MAX_SAFE_INTEGER }: Schema): number {
    if (this.wildness === 0) return Math.max(minimum, 1);
    return this.pick(this.chance(this.wildness) ? NUMBERS : [minimum, minimum + 1, maximum]);
  }

  #some<T>(make: () => T, fewest = 0): T[] {
    return Array.from({ length: fewest + this.below(3) }, make);
  }

  #record(make: () => unknown): object {
    return Object.fromEntries(this.#some(() => [this.chance(60) ? this.pick(KEYS) : this.text(), make()]));
  }

  #object({ properties, required = [], additionalProperties }: Schema): object {
    if (!properties)
      return this.#record(() => this.of(typeof additionalProperties === "object" ? additionalProperties : {}));
    const chosen = Object.entries(properties).filter(([name]) =>
      required.includes(name) ? !this.chance(this.wildness / 4) : this.includes(name),
    );
    const more = this.chance(this.wildness) ? this.#record(() => this.json(1)) : {};
    return { ...more, ...Object.fromEntries(chosen.map(([name, inner]) => [name, this.of(inner as Schema, name)])) };
  }
}

/** Optional in the schema, though little happens without them. */
const ALWAYS = ["input", "params", "values", "as_node", "name", "run_ids"];
