import pino, { type LevelWithSilent } from "pino";
import type { Log } from "../lifecycle/log.js";

/** JSON lines on standard error. */
export function openLog(level: LevelWithSilent = "info"): Log {
  // Lines that a full disk refuses are kept, up to this much, and written with the next that it takes.
  const destination = pino.destination({ dest: 2, maxLength: 8 * 1024 * 1024 }).on("error", () => {});
  return pino({ level, base: null }, destination);
}
