import { SnapshotFolder } from "../snapshots/folder.js";
import { MAX_PACK_BYTES, type PackSink, type PackSource, type Snapshot } from "../snapshots/types.js";
import type { Channel, Channels } from "./channels.js";
import type { Freezer } from "./freezer.js";
import { FOLDERS, type FolderName, type FolderSettings, type GuestRequest, PATHS, type PerFolder } from "./protocol.js";

/** Captures and restores the sandbox's two folders, with the host as the store. */
export class Folders {
  readonly #folders: PerFolder<SnapshotFolder>;
  readonly #packs: PackSource & PackSink;

  constructor(
    settings: PerFolder<FolderSettings>,
    host: Channels,
    private readonly freezer: Freezer,
  ) {
    const folder = (name: FolderName): SnapshotFolder =>
      new SnapshotFolder(PATHS[name], { ...settings[name], cacheFile: `${PATHS.cache}/${name}` });
    this.#folders = { workspace: folder("workspace"), state: folder("state") };
    const open = (request: GuestRequest): Channel => host.open(request);
    this.#packs = {
      read: (digest, offset, length) => open({ op: "read-pack", digest, offset, length }).end().bytes(MAX_PACK_BYTES),
      put: async (digest, bytes) => {
        await open({ op: "put-pack", digest }).end(bytes).resume().result;
      },
    };
  }

  /** Gets the engine ready while the agent works. A failure here comes back with the first capture. */
  prepare(): void {
    for (const name of FOLDERS) this.#folders[name].prepare().catch(() => {});
  }

  async restore(snapshots: PerFolder<Snapshot>): Promise<void> {
    await Promise.all(FOLDERS.map((name) => this.#folders[name].restore(snapshots[name], { source: this.#packs })));
  }

  /** Both folders are read in one freeze, so the files and the transcript show the same moment. */
  async capture(
    parents: PerFolder<Snapshot> | undefined,
    last: boolean,
    onRead: () => void,
  ): Promise<PerFolder<Snapshot>> {
    let unread = FOLDERS.length;
    const capture = (name: FolderName): Promise<Snapshot> =>
      this.#folders[name].capture({
        parent: parents?.[name],
        source: this.#packs,
        sink: this.#packs,
        onRead: () => {
          if (--unread > 0) return;
          if (!last) this.freezer.thaw();
          onRead();
        },
      });
    // A failure ends the attempt and the sandbox with it, so nothing needs thawing then.
    await this.freezer.freeze();
    const [workspace, state] = await Promise.all([capture("workspace"), capture("state")]);
    return { workspace, state };
  }

  async close(): Promise<void> {
    await Promise.all(FOLDERS.map((name) => this.#folders[name].close()));
  }
}
