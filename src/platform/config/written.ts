// The types of what users write. They are inferred from the schemas, so a field's doc comment goes on its schema.
// The compiler copies no comment into another file's declarations. So a section from another file goes through
// `writtenAs`, and a type extends the type of each group of fields that its schema spreads in.
import type { z } from "zod";

/**
 * `z.input`, but an optional field is `name?: T` and not `name?: T | undefined`, which differ for a user who compiles
 * with `exactOptionalPropertyTypes`.
 */
export type Written<Schema> = Schema extends { shape: infer Shape }
  ? { [Key in keyof z.input<Schema>]: Written<Shape[Key & keyof Shape]> }
  : Schema extends { def: { type: "optional" | "default" | "prefault"; innerType: infer Inner } }
    ? Written<Inner>
    : Schema extends { def: { type: "record"; valueType: infer Value } }
      ? Record<string, Written<Value>>
      : z.input<Schema>;

/** A section that may also be written as a `Short`. Unlike an alias, an interface is not spelled out in declarations. */
export interface OrShort<Section, Short, Output = z.output<Section>>
  extends z.ZodType<Output, Short | Written<Section>> {}

/**
 * The same schema, under the names of its types. A section that holds it then shows those names to users, and its
 * declaration file does not repeat every field. It also gives a type to a shorthand, such as a model's id for a model.
 */
export function writtenAs<Input, Output = Input>(schema: z.ZodType<Output>): z.ZodType<Output, Input> {
  return schema as z.ZodType<Output, Input>;
}
