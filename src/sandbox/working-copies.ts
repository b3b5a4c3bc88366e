import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { messageOf } from "../errors.js";
import { abortable, deferred } from "../lifecycle/latch.js";
import type { Log } from "../lifecycle/log.js";
import type { SandboxProvider } from "./provider.js";

const cleanCopy = z.object({
  volume: z.string(),
  threadId: z.string(),
  checkpointId: z.string(),
  bytes: z.number(),
  usedAt: z.number(),
  boot: z.string(),
  sandboxBoot: z.string(),
});
type CopyRecord = z.infer<typeof cleanCopy>;
type CleanCopy = CopyRecord & Volume;

interface Volume {
  provider: SandboxProvider;
  volume: string;
}

/** What a copy holds when its sandbox has ended well. */
export type CleanState = Pick<CopyRecord, "checkpointId" | "bytes" | "sandboxBoot">;

/** Even an empty copy takes folders and caches, so the cap also bounds their number. */
const MIN_COPY_BYTES = 1024 * 1024;

export interface WorkingCopy {
  readonly volume: string;
  /** The checkpoint whose files it holds. `undefined` when it is new and empty. */
  readonly checkpointId: string | undefined;
  /** The boot of the kernel that wrote it, which under Docker need not be the server's. */
  readonly sandboxBoot: string | undefined;
  /** Call once its sandbox has ended. It is kept only if it is exactly the committed checkpoint that is named. */
  release(clean?: CleanState): Promise<void>;
}

export interface WorkingCopiesOptions {
  /** Where the records of clean copies are kept. */
  directory: string;
  maxBytes: number;
  log: Log;
}

/** Keeps threads' files between turns. A copy with no record is dirty, and a dirty copy is never used again. */
export class WorkingCopies {
  /** By thread, least recently used first. */
  readonly #clean = new Map<string, CleanCopy>();
  readonly #inUse = new Map<string, Promise<void>>();
  #removals: Promise<void> = Promise.resolve();
  #boot = "";

  constructor(private readonly options: WorkingCopiesOptions) {}

  /** Takes over the clean copies of the last process, and removes whatever else it left. */
  async start(providers: readonly SandboxProvider[]): Promise<void> {
    const { directory } = this.options;
    // Copies are not fsynced, so one is only trusted while the kernel that buffered its writes is running.
    this.#boot = await readFile("/proc/sys/kernel/random/boot_id", "utf8").catch(() => randomUUID());
    await mkdir(directory, { recursive: true, mode: 0o700 });
    const unclaimed = new Map<string, SandboxProvider>();
    for (const provider of providers)
      for (const volume of await provider.listVolumes()) unclaimed.set(volume, provider);
    const found: CleanCopy[] = [];
    for (const name of await readdir(directory)) {
      const record = await readFile(join(directory, name), "utf8")
        .then((text) => cleanCopy.parse(JSON.parse(text)))
        .catch(() => undefined);
      const provider = record && unclaimed.get(record.volume);
      if (provider && record.boot === this.#boot && record.threadId === name) found.push({ ...record, provider });
      else await rm(join(directory, name), { force: true, recursive: true });
    }
    for (const record of found.sort((a, b) => a.usedAt - b.usedAt)) this.#clean.set(record.threadId, record);
    for (const { volume } of found) unclaimed.delete(volume);
    for (const [volume, provider] of unclaimed) this.#remove({ provider, volume });
    await this.#trim();
  }

  /** The thread's clean copy, now marked dirty, or a new one. Waits for the thread's last attempt here to let go. */
  async take(
    threadId: string,
    signal: AbortSignal,
    { provider, fresh }: { provider: SandboxProvider; fresh: boolean },
  ): Promise<WorkingCopy> {
    for (let held = this.#inUse.get(threadId); held; held = this.#inUse.get(threadId)) await abortable(held, signal);
    const released = deferred<void>();
    this.#inUse.set(threadId, released.promise);
    if (fresh || this.#clean.get(threadId)?.provider !== provider) await this.#discard(threadId);
    const kept = await this.#unmark(threadId);
    const volume = kept?.volume ?? randomUUID();
    return {
      volume,
      checkpointId: kept?.checkpointId,
      sandboxBoot: kept?.sandboxBoot,
      release: async (clean) => {
        const marked =
          clean && (await this.#mark({ ...clean, provider, volume, threadId, usedAt: Date.now(), boot: this.#boot }));
        if (!marked) this.#remove({ provider, volume });
        this.#inUse.delete(threadId);
        released.resolve();
        await this.#trim();
      },
    };
  }

  /** Discards the copies of threads that `existing` does not return. */
  async keepOnly(existing: (threadIds: string[]) => Promise<Set<string>>): Promise<void> {
    const threadIds = [...this.#clean.keys()];
    const kept = await existing(threadIds);
    await Promise.all(threadIds.filter((id) => !kept.has(id)).map((id) => this.#discard(id)));
  }

  async #discard(threadId: string): Promise<void> {
    const record = await this.#unmark(threadId);
    if (record) this.#remove(record);
  }

  /** Resolves once every copy that was given up is gone. */
  async stop(): Promise<void> {
    await this.#removals;
  }

  async #mark({ provider, ...record }: CleanCopy): Promise<boolean> {
    try {
      await writeFile(join(this.options.directory, record.threadId), JSON.stringify(record));
      this.#clean.set(record.threadId, { ...record, provider });
      return true;
    } catch (error) {
      this.options.log.warn({ thread_id: record.threadId }, `Cannot keep the working copy: ${messageOf(error)}`);
      return false;
    }
  }

  /** A copy whose record has gone, as when someone empties the folder, is not handed out. */
  async #unmark(threadId: string): Promise<CleanCopy | undefined> {
    const record = this.#clean.get(threadId);
    if (!record) return undefined;
    this.#clean.delete(threadId);
    try {
      await rm(join(this.options.directory, threadId));
      if ((await record.provider.listVolumes()).includes(record.volume)) return record;
    } catch {
      // It cannot be trusted either way.
    }
    this.#remove(record);
    return undefined;
  }

  async #trim(): Promise<void> {
    const size = (record: CleanCopy): number => Math.max(record.bytes, MIN_COPY_BYTES);
    let excess = [...this.#clean.values()].reduce((sum, record) => sum + size(record), -this.options.maxBytes);
    const discards: Promise<void>[] = [];
    for (const record of this.#clean.values()) {
      if (excess <= 0) break;
      excess -= size(record);
      discards.push(this.#discard(record.threadId));
    }
    await Promise.all(discards);
  }

  #remove({ provider, volume }: Volume): void {
    const { log } = this.options;
    this.#removals = this.#removals
      .then(() => provider.removeVolume(volume))
      .catch((error) => log.warn({ volume }, `Cannot remove a working copy: ${messageOf(error)}`));
  }
}
