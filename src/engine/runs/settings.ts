import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { count, DAY_SECONDS, seconds } from "../../platform/config/values.js";

export const worker = section({
  concurrency: count.max(1000).default(10),
  maxAttempts: count.max(1000).default(5),
  drainSeconds: seconds.max(DAY_SECONDS).default(25),
  workingCopyBytes: z
    .int()
    .min(0)
    .default(10 * 1024 ** 3),
}).prefault({});
