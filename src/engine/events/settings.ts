import { section } from "../../platform/config/suggestions.js";
import { count } from "../../platform/config/values.js";

export const events = section({ maxCount: count.default(50_000), maxBytes: count.default(64 * 1024 ** 2) }).prefault(
  {},
);
