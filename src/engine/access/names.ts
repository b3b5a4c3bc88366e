import { z } from "zod";
import { LOCAL_USER } from "../../platform/principal.js";

const MAX_NAMES = 1000;

/** A group's or a role's name. A `text` column holds any such name as it is. */
export const accessName = z
  .string()
  .regex(/^[^\p{Cc}\p{Surrogate}]{1,255}$/u, "must be 1 to 255 printable characters.");

export const accessNames = z.array(accessName).max(MAX_NAMES, `is over the limit of ${MAX_NAMES} names.`);

export const identity = accessName.refine(
  (name) => name !== LOCAL_USER.owner,
  `"${LOCAL_USER.owner}" is reserved for the user of TIDEMARK_API_KEY.`,
);
