import { expect, test } from "vitest";
import { checkTiming, nextTick } from "./schedule.js";

const timing = (schedule: string, timezone: string | null = "America/New_York", end_time: Date | null = null) => ({
  cron_id: "seed",
  schedule,
  timezone,
  end_time,
});
const next = (schedule: string, after: string) => nextTick(timing(schedule), new Date(after))?.toISOString();

test("a time that the clocks repeat comes once, however late the first was taken", () => {
  expect(next("30 1 * * *", "2027-11-07T04:00:00Z")).toBe("2027-11-07T05:30:00.000Z");
  for (const after of ["05:30:00", "05:30:00.400", "05:59:59", "06:00:00", "06:10:00", "06:29:59.900"]) {
    expect(next("30 1 * * *", `2027-11-07T${after}Z`)).toBe("2027-11-08T06:30:00.000Z");
  }
});

test("a time that the clocks skip comes once, an hour on", () => {
  expect(next("30 2 * * *", "2027-03-13T07:30:00.200Z")).toBe("2027-03-14T07:30:00.000Z");
  expect(next("30 2 * * *", "2027-03-14T07:30:00.200Z")).toBe("2027-03-15T06:30:00.000Z");
});

test("an hourly schedule keeps its pace through both changes", () => {
  expect(next("30 * * * *", "2027-11-07T05:30:00Z")).toBe("2027-11-07T06:30:00.000Z");
  expect(next("30 * * * *", "2027-03-14T06:30:00Z")).toBe("2027-03-14T07:30:00.000Z");
});

test("a tick at the end time is the last", () => {
  const end = new Date("2027-01-02T00:00:00Z");
  expect(nextTick(timing("@daily", null, end), new Date("2027-01-01T12:00:00Z"))).toEqual(end);
  expect(nextTick(timing("@daily", null, end), end)).toBeNull();
});

test.each(["", "5", "* * * *", "61 * * * *", "0 0 31 2 *", "0 0 31 2,4 *", "@never", "0 0 * * \0", "1,".repeat(200)])(
  "the schedule %j is refused",
  (schedule) => expect(() => checkTiming(timing(schedule))).toThrow(/^The schedule .* cannot be used/s),
);

test.each(["Mars/Olympus", "local", ""])("the zone %j is refused", (zone) => {
  expect(() => checkTiming(timing("@daily", zone))).toThrow(/no time zone/);
});
