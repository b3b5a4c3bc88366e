import { z } from "zod";
import { jsonObject } from "./fields.js";

export const options = z.object({ dry_run: z.boolean().default(false), deep: z.boolean().default(false) });

export const Report = jsonObject.describe("Newlines come first while the work goes on. A failure is `{__error__}`.");
