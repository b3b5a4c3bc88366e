import type Docker from "dockerode";
import { codeOf, messageOf } from "../../../platform/errors.js";
import { withDeadline } from "../../../platform/lifecycle/deadline.js";

const UNIX = "unix://";
export const ANSWER_MS = 30_000;

/** Loads the client, which takes long enough that a server without Docker should not. It connects to nothing yet. */
export async function dockerClient(host: string | undefined): Promise<Docker> {
  const { default: Client } = await import("dockerode");
  // `host: undefined` keeps a DOCKER_HOST of this process's own from winning over the socket.
  if (host?.startsWith(UNIX) && host !== UNIX) {
    return new Client({ socketPath: host.slice(UNIX.length), host: undefined, protocol: "http" });
  }
  if (host === process.env.DOCKER_HOST) return new Client();
  throw new Error("only a unix:// address can be passed in. Set any other in the process's own DOCKER_HOST");
}

/** Keeps an engine that hangs from holding up a run or a shutdown for good. */
export function answer<T>(call: Promise<T>, limitMs = ANSWER_MS): Promise<T> {
  return withDeadline(limitMs, () => call, `it did not answer in ${limitMs / 1000} s`);
}

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** For `catch`: what is not there is `undefined`. */
export function unlessMissing(error: unknown): undefined {
  if (statusOf(error) === 404) return undefined;
  throw error;
}

/** The engine's own words, without the client's preamble. */
export function engineMessage(error: unknown): string {
  const message = messageOf(error).replace(/^\(HTTP code \d+\) .*? - /, "");
  return message.trim().replace(/\.$/, "") || (codeOf(error) ?? "no reason was given");
}
