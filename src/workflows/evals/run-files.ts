import { posix } from "node:path";
import { type ApiClient, patiently } from "../../client/client.js";
import type { CommandResult } from "../../client/wire/workspaces.js";
import type { WorkspaceInfo } from "../../engine/workspaces/workspaces.js";
import { TidemarkError } from "../../platform/errors.js";
import { retry } from "../../platform/lifecycle/retry.js";
import { REPOSITORY_FOLDER } from "../../sandbox/repository/pinned-commit.js";
import { encodePath } from "../../storage/snapshots/url-paths.js";
import type { PlayedTurn } from "./turn.js";

const MAX_MEBIBYTES = 32;

function named(error: unknown, name: string): boolean {
  return error instanceof TidemarkError && error.name === name;
}

/** The checkpoint that a turn left, read through the API. Of a turn that failed or paused, it is the last step. */
export class RunFiles {
  readonly #base: string;

  constructor(
    private readonly client: ApiClient,
    { threadId, runId }: Pick<PlayedTurn, "threadId" | "runId">,
    private readonly signal: AbortSignal,
  ) {
    this.#base = `/threads/${threadId}/runs/${runId}/workspace`;
  }

  info(): Promise<WorkspaceInfo> {
    return patiently(() => this.client.json(`${this.#base}?partial=true`, { signal: this.signal }), this.signal);
  }

  /** `undefined` if there is nothing at the path. */
  read(path: string): Promise<string | undefined> {
    return this.#find(path, (route) => this.#text(route));
  }

  async exists(path: string): Promise<boolean> {
    const probe = async (route: string): Promise<true> => {
      await this.#open(route).then(
        (response) => response.body?.cancel(),
        (error) => named(error, "NotAFile") || Promise.reject(error),
      );
      return true;
    };
    return (await this.#find(path, probe)) ?? false;
  }

  /** Whether the path may have existed, although the checkpoint lacks it. */
  async wasLeftOut(path: string): Promise<boolean> {
    const { skipped, skipped_count } = await this.info();
    const places = [path, `${REPOSITORY_FOLDER}/${path}`].map((each) => posix.normalize(`${each}/`));
    return (
      skipped_count > skipped.length ||
      skipped.some((left) => places.some((place) => place.startsWith(`${left.path}/`)))
    );
  }

  patch(): Promise<string> {
    return this.#inTurn("TooManyPatches", () => this.#text("/patch?partial=true"));
  }

  run(command: string): Promise<CommandResult> {
    const options = { json: { command }, signal: this.signal };
    const send = (): Promise<CommandResult> => this.client.json(`${this.#base}/exec?partial=true`, options);
    return this.#inTurn("TooManySandboxes", () => patiently(send, this.signal));
  }

  /** A replica does only a few of these at once, so a case waits its turn for as long as it may take. */
  #inTurn<T>(busy: string, call: () => Promise<T>): Promise<T> {
    return retry(call, { when: (error) => named(error, busy), forMs: Number.POSITIVE_INFINITY, signal: this.signal });
  }

  /** A path starts from /workspace, or else from the checkout, which is where the agent works. */
  async #find<T>(path: string, read: (route: string) => Promise<T>): Promise<T | undefined> {
    const at = (full: string): Promise<T | undefined> =>
      read(`/file?partial=true&path=${encodePath(full)}`).catch((error) => {
        if (!named(error, "PathNotFound")) throw error;
        return undefined;
      });
    return (await at(path)) ?? ((await this.info()).repository ? at(`${REPOSITORY_FOLDER}/${path}`) : undefined);
  }

  #open(route: string): Promise<Response> {
    return patiently(() => this.client.fetch(this.#base + route, { signal: this.signal }), this.signal);
  }

  async #text(route: string): Promise<string> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of (await this.#open(route)).body ?? []) {
      size += chunk.length;
      if (size > MAX_MEBIBYTES * 1024 ** 2)
        throw new Error(`It is over ${MAX_MEBIBYTES} MiB. Check it with a command.`);
      chunks.push(chunk);
    }
    const bytes = Buffer.concat(chunks);
    const utf16 = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
    return utf16 ? new TextDecoder(utf16).decode(bytes) : bytes.toString();
  }
}
