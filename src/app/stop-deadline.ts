import type { Database } from "../platform/db/database.js";
import { PostgresDatabase } from "../platform/db/postgres.js";
import { TidemarkError } from "../platform/errors.js";
import { deferred } from "../platform/lifecycle/latch.js";
import type { Log } from "../platform/lifecycle/log.js";

/** How long after the drain the last handovers may take to be stored. */
const STORING_SECONDS = 10;
/** How long after the drain a server has stopped, or says that it could not. */
const MARGIN_SECONDS = 15;

/** Bounds a server's stop. Whatever it cuts short is left as a crash would leave it, and other replicas go on from there. */
export async function stopInTime(stopping: Promise<void>, drainSeconds: number, db: Database, log: Log): Promise<void> {
  const overdue = deferred<never>();
  const letGoOfDatabase = (): void => {
    if (!(db instanceof PostgresDatabase)) return;
    log.warn({}, "The time to stop is nearly up, so the server lets go of its database");
    db.sever();
  };
  const giveUp = (): void => {
    const message =
      `Some part of the server had not stopped ${MARGIN_SECONDS} s after the drain. ` +
      "Its runs go on from their last steps, on another replica or at the next start.";
    overdue.reject(new TidemarkError("StopOverdue", "unavailable", message));
  };
  const timers = [
    setTimeout(letGoOfDatabase, (drainSeconds + STORING_SECONDS) * 1000),
    setTimeout(giveUp, (drainSeconds + MARGIN_SECONDS) * 1000),
  ];
  try {
    await Promise.race([stopping, overdue.promise]);
  } finally {
    for (const timer of timers) clearTimeout(timer);
  }
}
