import { z } from "zod";
import { jsonObject, text, times } from "./fields.js";

export const lookUp = z.object({
  namespace: z.string().default(""),
  key: z.string(),
  refresh_ttl: z.stringbool().optional(),
});

export const Item = z.object({
  namespace: z.array(text),
  key: text,
  value: jsonObject,
  ...times,
  score: z.number().nullish(),
});
export type Item = z.infer<typeof Item>;

export const ItemOrNull = Item.nullable();

export const Items = z.object({ items: z.array(Item) });
export type Items = z.infer<typeof Items>;

export const Namespaces = z.object({ namespaces: z.array(z.array(text)) });
export type Namespaces = z.infer<typeof Namespaces>;
