import { TidemarkError } from "../platform/errors.js";
import { PATHS } from "./guest/protocol.js";
import type { Sandbox } from "./sandbox.js";

const FAILURES = { setup: "SetupFailed", afterRestore: "AfterRestoreFailed" } as const;
/** Both streams go to the one whose end is kept, so however much a command prints, none of it crosses to the host. */
const SCRIPT = 'exec >&2; cd "$1" && exec sh -c "$2"';

export type Preparation = keyof typeof FAILURES;

/** Runs the operator's `setup` or `afterRestore` command. A failure holds the end of what it printed. */
export async function prepare(
  sandbox: Sandbox,
  setting: Preparation,
  { command, cwd, env }: { command: string; cwd: string; env: Record<string, string> },
): Promise<void> {
  const args = ["-c", SCRIPT, "sh", cwd, command];
  const { stdio, exit } = sandbox.spawn({ command: "sh", args, cwd: PATHS.workspace, env, batch: true });
  stdio.end().resume();
  const { code, signal, stderr } = await exit;
  if (code === 0) return;
  const how = signal ? `was ended by ${signal}` : `exited with code ${code}`;
  throw new TidemarkError(FAILURES[setting], "failed", `sandbox.${setting} ${how}. ${stderr.trim()}`.trim());
}
