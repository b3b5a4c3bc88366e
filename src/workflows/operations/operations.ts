import type * as wire from "../../client/wire/operations.js";
import type { Queryable } from "../../platform/db/database.js";
import type { Principal } from "../../platform/principal.js";
import { costOf } from "./cost.js";
import { queueHealth } from "./queue-health.js";
import { countOutcomes, type FailedRun, failedRuns, type Window } from "./run-outcomes.js";
import { storageUse } from "./storage-use.js";

export type OperationsReport = Omit<wire.Operations, "failed_runs"> & { failed_runs: FailedRun[] };

/** An error's message may quote the conversation or the files, which an operator has no right to. */
function shownTo({ owner, filter }: Principal, run: FailedRun): FailedRun {
  return run.owner === owner && !filter ? run : { ...run, message: "Only its owner can read the message." };
}

/** How the server is doing, for people and for the OS Manager. It only reads. */
export class Operations {
  constructor(private readonly db: Queryable) {}

  async report(reader: Principal, { limit, ...window }: Window & { limit: number }): Promise<OperationsReport> {
    const { db } = this;
    return {
      hours: window.hours,
      queue: await queueHealth(db, window.owner),
      runs: await countOutcomes(db, window),
      failed_runs: (await failedRuns(db, window, limit)).map((run) => shownTo(reader, run)),
      storage: await storageUse(db, window.owner),
      cost: await costOf(db, window),
    };
  }
}
