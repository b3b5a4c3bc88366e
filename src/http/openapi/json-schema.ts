import { z } from "zod";
import { page } from "../../client/wire/fields.js";
import { CEILINGS, type LimitSettings } from "../../engine/limits/settings.js";

export type Schema = z.core.JSONSchema.JSONSchema;

export function referTo(name: string): Schema {
  return { $ref: `#/components/schemas/${name}` };
}

/** What a caller may send, as JSON Schema, with this server's page size. Refinements have no form there. */
export function toSchema(schema: z.ZodType, { pageSize }: LimitSettings): Schema {
  const { $schema: _, ...converted } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema }) => {
      if (jsonSchema.maximum === CEILINGS.pageSize && isPageSize(zodSchema)) jsonSchema.maximum = pageSize;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  return converted;
}

function isPageSize(schema: z.core.$ZodType): boolean {
  return (schema instanceof z.ZodDefault ? schema.unwrap() : schema) === page.limit.unwrap();
}
