import { z } from "zod";
import { jsonObject } from "./fields.js";

export const options = z.object({ dry_run: z.boolean().default(false), deep: z.boolean().default(false) });

export const Report = jsonObject.describe("Newlines come first while the work goes on. A failure is `{__error__}`.");

export interface Tally {
  objects: number;
  bytes: number;
}

/**
 * - `shared`: the store has a stamp that this database did not write.
 * - `moved`: the database is not where it was, so it may be a copy whose original is silent.
 */
export type HoldReason = "shared" | "moved";

/** Why nothing is deleted from the store until an operator runs `adopt`. */
export interface Hold {
  reason: HoldReason;
  since: string;
  message: string;
}

export interface CollectionReport {
  dry_run: boolean;
  /** Packs that nothing needed any more. In a dry run, those that would be deleted. */
  deleted: Tally;
  /** Objects with no row, which an upload that outlived its attempt leaves. */
  orphans: Tally;
  /** Unused packs and orphans that stay until `deleteAfterSeconds` has passed, or a hold has ended. */
  waiting: Tally;
  kept: Tally;
  delete_after_seconds: number;
  hold: Hold | null;
}

export type Fault = "missing" | "wrong size" | "wrong content";

export interface AffectedCheckpoint {
  thread_id: string;
  run_id: string;
  checkpoint_id: string;
}

export interface VerifyReport {
  ok: boolean;
  deep: boolean;
  objects: number;
  bytes: number;
  /** The first 1,000 damaged objects. */
  problems: { key: string; fault: Fault; affected: AffectedCheckpoint[] }[];
  problem_count: number;
  /** Set when the store may not be this database's at all. */
  warning?: string;
}
