import { posix } from "node:path";
import type { WorkspaceCalls } from "../../client/calls/workspaces.js";
import type { ApiClient } from "../../client/client.js";
import { patiently } from "../../client/patience.js";
import type { CommandResult, Workspace } from "../../client/wire/workspaces.js";
import { TidemarkError } from "../../platform/errors.js";
import { retry } from "../../platform/lifecycle/retry.js";
import { REPOSITORY_FOLDER } from "../../sandbox/repository/pinned-commit.js";
import type { PlayedTurn } from "./turn.js";

const MAX_MEBIBYTES = 32;

function named(error: unknown, name: string): boolean {
  return error instanceof TidemarkError && error.name === name;
}

/** The checkpoint that a turn left, read through the API. Of a turn that failed or was interrupted, it is the last step. */
export class RunFiles {
  readonly #client: ApiClient;
  readonly #workspace: WorkspaceCalls;

  constructor(
    client: ApiClient,
    { threadId, runId }: Pick<PlayedTurn, "threadId" | "runId">,
    private readonly signal: AbortSignal,
  ) {
    this.#client = client.with({ signal });
    this.#workspace = this.#client.workspace({ threadId, runId, partial: true });
  }

  info(): Promise<Workspace> {
    return patiently(() => this.#workspace.info(), this.signal);
  }

  /** `undefined` if there is nothing at the path. */
  read(path: string): Promise<string | undefined> {
    return this.#find(path, (address) => this.#text(address));
  }

  async exists(path: string): Promise<boolean> {
    const probe = async (address: string): Promise<true> => {
      await this.#open(address).then(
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
    return this.#inTurn("TooManyPatches", () => this.#text(this.#workspace.patch()));
  }

  run(command: string): Promise<CommandResult> {
    return this.#inTurn("TooManySandboxes", () => patiently(() => this.#workspace.exec(command), this.signal));
  }

  /** A replica does only a few of these at once, so a case waits its turn for as long as it may take. */
  #inTurn<T>(busy: string, call: () => Promise<T>): Promise<T> {
    return retry(call, { when: (error) => named(error, busy), forMs: Number.POSITIVE_INFINITY, signal: this.signal });
  }

  /** A path starts from /workspace, or else from the checkout, which is where the agent works. */
  async #find<T>(path: string, read: (address: string) => Promise<T>): Promise<T | undefined> {
    const at = (full: string): Promise<T | undefined> =>
      read(this.#workspace.file(full)).catch((error) => {
        if (!named(error, "PathNotFound")) throw error;
        return undefined;
      });
    return (await at(path)) ?? ((await this.info()).repository ? at(`${REPOSITORY_FOLDER}/${path}`) : undefined);
  }

  #open(address: string): Promise<Response> {
    return patiently(() => this.#client.download(address), this.signal);
  }

  async #text(address: string): Promise<string> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of (await this.#open(address)).body ?? []) {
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
