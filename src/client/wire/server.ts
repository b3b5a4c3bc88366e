import { z } from "zod";
import { text } from "./fields.js";

export const Health = z.object({ ok: z.literal(true) });
export type Health = z.infer<typeof Health>;

export const Info = z.object({ version: text, flags: z.record(text, z.boolean()) });
export type Info = z.infer<typeof Info>;
