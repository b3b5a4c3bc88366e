// What those who wait for a run are told when it was stopped, and so has no result.
import type { RunError } from "../../client/wire/fields.js";

export const CANCELLED: RunError = {
  error: "RunCancelled",
  message: "The run was cancelled. What it had done is in its thread's state.",
};

export const ROLLED_BACK: RunError = {
  error: "RunCancelled",
  message: "The run was cancelled and rolled back. Its thread is as it was before.",
};
