import pino, { type LevelWithSilent } from "pino";
import type { Log } from "../lifecycle/log.js";

/** JSON lines on standard error. */
export function openLog(level: LevelWithSilent = "info"): Log {
  return pino({ level, base: null }, pino.destination(2));
}
