import { CronExpressionParser } from "cron-parser";
import { messageOf, TidemarkError } from "../../platform/errors.js";

const MAX_CHARACTERS = 200;

export interface Timing {
  /** Seeds the `H` of a schedule, so that every replica picks the same time. */
  cron_id: string;
  schedule: string | null;
  /** `null` is UTC. */
  timezone: string | null;
  end_time: Date | null;
}

function firstAfter(schedule: string, { cron_id, timezone }: Timing, after: Date): Date {
  const options = { currentDate: after, tz: timezone ?? "UTC", hashSeed: cron_id };
  const expression = CronExpressionParser.parse(schedule.trim(), options);
  const hourly = expression.fields.hour.values.length === 24;
  let tick = expression.next();
  // The parser leaves out the second pass of an hour that the clocks repeat, unless it starts from within that pass.
  while (!hourly && tick.getRepeatedTimeShift() > 0) tick = expression.next();
  return tick.toDate();
}

function checkTimezone(timeZone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    const message = `There is no time zone ${JSON.stringify(timeZone.slice(0, 100))}. Use an IANA name, such as "America/New_York".`;
    throw new TidemarkError("InvalidTimezone", "invalid", message);
  }
}

/** Throws an `invalid` error for an unknown zone, an end time out of range, and a schedule that is malformed or never comes. */
export function checkTiming(timing: Timing): void {
  const { schedule, timezone, end_time } = timing;
  if (timezone !== null) checkTimezone(timezone);
  const year = end_time?.getUTCFullYear() ?? 1970;
  if (year < 1970 || year > 9999) {
    throw new TidemarkError("InvalidRequest", "invalid", "end_time: must be in the years 1970 to 9999, in UTC.");
  }
  if (schedule === null) return;
  const refuse = (problem: string): TidemarkError => {
    const message = `The schedule ${JSON.stringify(schedule.slice(0, MAX_CHARACTERS))} cannot be used: ${problem}. "0 2 * * *" is every night at 2:00.`;
    return new TidemarkError("InvalidSchedule", "invalid", message);
  };
  if (schedule.length > MAX_CHARACTERS) throw refuse(`it is over the limit of ${MAX_CHARACTERS} characters`);
  // The parser would fill in missing fields, and so turn a slip into a run each minute.
  if (!/^(@\w+|\S+(\s+\S+){4,5})$/.test(schedule.trim())) {
    throw refuse("it needs five fields (minute, hour, day, month, weekday), or six with the second first");
  }
  try {
    firstAfter(schedule, timing, new Date());
  } catch (error) {
    throw refuse(messageOf(error).replace(/.*loop limit.*/, "no date matches it"));
  }
}

/** The first tick later than `after`, or `null` when there is none by the end time. */
export function nextTick(timing: Timing, after: Date): Date | null {
  if (timing.schedule === null) return null;
  const tick = firstAfter(timing.schedule, timing, after);
  return timing.end_time && tick > timing.end_time ? null : tick;
}
