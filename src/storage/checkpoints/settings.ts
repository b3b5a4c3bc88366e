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
  /** A store or its URL. `--checkpoint-store` wins over it. */
  store: store.optional(),
  /** Keeps up to this many downloaded bytes in the data folder. Off by default. */
  cacheBytes: count.optional(),
  /**
   * How long an unused object stays, so that a backup of the database can still be restored. The default is a week, or
   * 0 when the store is in the data folder or in the database itself.
   */
  deleteAfterSeconds: seconds.max(3650 * DAY_SECONDS).optional(),
  /** The most that the background verification reads, on all replicas together. The default is 1 MiB, and 0 is off. */
  verifyBytesPerSecond: z
    .int()
    .min(0)
    .default(1024 * 1024),
  /** How long after it was verified an object is due again. The default is a day. */
  verifyIntervalSeconds: seconds
    .positive()
    .max(3650 * DAY_SECONDS)
    .default(DAY_SECONDS),
  /** The default is 600. */
  sweepIntervalSeconds: seconds
    .positive()
    .max(7 * DAY_SECONDS)
    .default(600),
  /** How long a run waits for a store that is down or full. The default is as long as its timeout allows. */
  retrySeconds: seconds.optional(),
}).prefault({});

export type CheckpointSettings = z.output<typeof checkpoints>;
