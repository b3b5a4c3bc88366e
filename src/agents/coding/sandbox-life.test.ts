import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Waits } from "../../platform/lifecycle/waits.js";
import { SandboxLife } from "./sandbox-life.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "performance"] }));
afterEach(() => void vi.useRealTimers());

function stopped(working: boolean) {
  const [stop, lose, waits] = [new AbortController(), new AbortController(), new Waits(() => {})];
  const life = new SandboxLife({ signal: stop.signal, lost: lose.signal, waits }, 3600);
  if (working) life.beginWork();
  stop.abort();
  const endedAfter = (seconds: number) => {
    vi.advanceTimersByTime(seconds * 1000);
    return life.signal.aborted;
  };
  return { lose, waits, endedAfter };
}

test("a stop ends a sandbox at once if the agent has not started, and so does the loss of the run", () => {
  expect(stopped(false).endedAfter(0)).toBe(true);
  const { lose, endedAfter } = stopped(true);
  expect(endedAfter(1)).toBe(false);
  lose.abort();
  expect(endedAfter(0)).toBe(true);
});

test("storing may take ten minutes, and wait for its store until just after the run's timeout", () => {
  expect([599, 1].map(stopped(true).endedAfter)).toEqual([false, true]);
  const { waits, endedAfter } = stopped(true);
  waits.begin("the store", "It is down.");
  expect([3619, 1].map(endedAfter)).toEqual([false, true]);
});
