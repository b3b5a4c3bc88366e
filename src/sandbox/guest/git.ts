import { execFile } from "node:child_process";
import { toText } from "../../storage/snapshots/format/paths.js";
import { PATHS } from "./protocol.js";

const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

interface GitCall {
  /** The raw path of a work tree. */
  folder: string;
  /** The default is the folder's own `.git`, and never one further up. */
  gitDirectory?: string;
  /** Raw paths for its input. */
  paths?: readonly string[];
  signal: AbortSignal;
}

/** Runs git and returns the raw paths that it printed, or `undefined` if it is missing or fails. */
export function git(
  args: string[],
  { folder, gitDirectory, paths = [], signal }: GitCall,
): Promise<string[] | undefined> {
  const top = toText(folder);
  const place = ["-C", top, `--git-dir=${gitDirectory ?? ".git"}`, "--work-tree=.", "-c", "core.fsmonitor=false"];
  const env = { PATH: process.env.PATH, HOME: PATHS.home };
  return new Promise((resolve) => {
    const options = { env, signal, killSignal: "SIGKILL", encoding: "latin1", maxBuffer: MAX_OUTPUT_BYTES } as const;
    const child = execFile("git", [...place, ...args], options, (error, stdout) => {
      const failed = error && error.code !== "ERR_CHILD_PROCESS_STDIO_MAXBUFFER";
      resolve(failed ? undefined : stdout.split("\0").slice(0, -1));
    });
    child.stdin?.on("error", () => {}).end(paths.map((path) => `${path}\0`).join(""), "latin1");
  });
}
