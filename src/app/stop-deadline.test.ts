import { expect, test } from "vitest";
import type { Database } from "../platform/db/database.js";
import { SILENT } from "../platform/lifecycle/log.js";
import { stopInTime } from "./stop-deadline.js";

test("a stop that never ends is given up", async () => {
  // The drain ended so long ago that the margin is used up.
  const stopping = stopInTime(new Promise(() => {}), -15, {} as Database, SILENT);
  await expect(stopping).rejects.toMatchObject({ name: "StopOverdue" });
});
