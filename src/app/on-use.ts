// Every configuration file imports the package, so what needs the server or the evaluations loads them when it is called.

import type { EvalReport } from "../workflows/evals/report.js";
import type { EvalSuite, TidemarkConfig } from "./config/types.js";
import type { EvalOptions, RecoveryOptions } from "./evals.js";
import type { RunCheckpoint, RunCheckpointOptions } from "./run-checkpoint.js";
import type { HandlerOptions, ServerOptions, TidemarkHandler, TidemarkServer } from "./server.js";

/** Starts a server, and resolves once it is listening. */
export async function createServer(config: TidemarkConfig, options?: ServerOptions): Promise<TidemarkServer> {
  return (await import("./server.js")).createServer(config, options);
}

/** Starts a server with no port of its own, for mounting in a Node application. */
export async function createHandler(config: TidemarkConfig, options?: HandlerOptions): Promise<TidemarkHandler> {
  return (await import("./server.js")).createHandler(config, options);
}

/**
 * Opens a run's files with no sandbox. Throws `CheckpointObjectNotFound` once retention has removed them. Opened
 * directly, they stay readable until `close`, even if retention removes the checkpoint meanwhile.
 */
export async function openRunCheckpoint(options: RunCheckpointOptions): Promise<RunCheckpoint> {
  return (await import("./run-checkpoint.js")).openRunCheckpoint(options);
}

/**
 * Runs a suite, or the one in a file. A failing case is in the report. A wrong file, an unknown agent or an empty
 * selection is thrown as a `TidemarkError`, before anything runs.
 */
export async function runEvals(source: string | EvalSuite, options?: EvalOptions): Promise<EvalReport> {
  return (await import("./evals.js")).runEvals(source, options);
}

/** Runs the built-in suite, which shows that a coding agent's thread outlives its sandbox and its server. */
export async function runRecoverySuite(options: RecoveryOptions): Promise<EvalReport> {
  return (await import("./evals.js")).runRecoverySuite(options);
}
