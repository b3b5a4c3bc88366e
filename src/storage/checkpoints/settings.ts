import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { count, DAY_SECONDS, seconds } from "../../platform/config/values.js";
import { isJsonObject } from "../../platform/json.js";
import type { CheckpointStore } from "../stores/checkpoint-store.js";

const store = z.custom<string | CheckpointStore>(
  (value) => typeof value === "string" || (isJsonObject(value) && typeof value.put === "function"),
  "must be a store's URL, or a CheckpointStore.",
);

export const checkpoints = section({
  store: store.optional(),
  cacheBytes: count.optional(),
  deleteAfterSeconds: seconds.max(3650 * DAY_SECONDS).optional(),
  verifyBytesPerSecond: z
    .int()
    .min(0)
    .default(1024 * 1024),
  verifyIntervalSeconds: seconds
    .positive()
    .max(3650 * DAY_SECONDS)
    .default(DAY_SECONDS),
  sweepIntervalSeconds: seconds
    .positive()
    .max(7 * DAY_SECONDS)
    .default(600),
  retrySeconds: seconds.optional(),
}).prefault({});

export type CheckpointSettings = z.output<typeof checkpoints>;
