import type { Attempt } from "../../../engine/runs/agent.js";
import { CheckpointDamaged } from "../../../platform/errors.js";
import type { AgentSandboxes } from "../../../sandbox/agent-sandboxes.js";
import { FOLDERS, type FolderSettings, type PerFolder } from "../../../sandbox/guest/protocol.js";
import { byDigest, type Pack, packSource, packsOf, whileStoreIsDown } from "../../../storage/checkpoints/packs.js";
import { type Checkpoint, findCheckpoint, removedError, type Snapshots } from "../../../storage/checkpoints/rows.js";
import { damageError, firstFault } from "../../../storage/checkpoints/verify.js";
import { checkSnapshot } from "../../../storage/snapshots/check.js";
import type { Snapshot } from "../../../storage/snapshots/types.js";
import { hadFiles } from "../workspace/first-checkout.js";
import { type RecaptureParts, repairFromCopy } from "./recapture.js";

interface Inspection {
  packs: Pack[];
  fault: string | undefined;
}

/** Keeps one agent's turns from building on damaged objects, and repairs those that it can. */
export class Mender {
  readonly parts: RecaptureParts;

  constructor(
    { storage, copies }: Pick<RecaptureParts, "storage" | "copies">,
    sandboxes: AgentSandboxes,
    folders: PerFolder<FolderSettings>,
  ) {
    this.parts = { storage, copies, sandboxes, folders };
  }

  /**
   * The packs of the checkpoint that an attempt starts from. Even a turn that needs no restore builds on them, and would
   * pass their loss on. Call it before taking the working copy, and before reading the base's snapshots, which a
   * repair replaces.
   */
  async basePacks(attempt: Attempt): Promise<Pack[]> {
    const { base, signal } = attempt;
    const { threadId } = attempt.run;
    if (!base || !hadFiles(base.checkpoint)) return [];
    const { db } = this.parts.storage;
    let { packs, fault } = await this.#inspect(base.checkpoint, attempt);
    if (!fault) return packs;
    await repairFromCopy(this.parts, { threadId, signal, attempt });
    base.checkpoint = (await findCheckpoint(db, threadId, base.checkpoint.checkpointId)) ?? base.checkpoint;
    ({ packs, fault } = await this.#inspect(base.checkpoint, attempt));
    if (fault) throw await damageError(this.parts.storage, base.checkpoint, fault);
    return packs;
  }

  async #inspect({ threadId, checkpointId, snapshots }: Checkpoint, { signal, waits }: Attempt): Promise<Inspection> {
    const { storage, copies } = this.parts;
    if (!snapshots) throw removedError(checkpointId);
    const packs = await packsOf(storage.db, checkpointId);
    const warm = copies.has(threadId);
    const faults = await whileStoreIsDown(storage, { signal, waits }, () =>
      Promise.all([firstFault(storage, packs), warm ? this.#listFault(snapshots, packs, signal) : undefined]),
    );
    return { packs, fault: faults[0] ?? faults[1] };
  }

  /**
   * Accepting a capture reads each page of its file lists that this process has not seen, as after a restart. Damage
   * there must show now, while the working copy is clean, and not once the agent has worked.
   */
  async #listFault(snapshots: Snapshots, packs: Pack[], signal: AbortSignal): Promise<string | undefined> {
    const source = packSource(this.parts.storage.store, byDigest(packs));
    const check = (snapshot: Snapshot): Promise<void> =>
      checkSnapshot(snapshot, { source, limits: { maxBytes: snapshot.bytes, maxEntries: snapshot.entries }, signal });
    try {
      await Promise.all(FOLDERS.flatMap((name) => snapshots[name] ?? []).map(check));
      return undefined;
    } catch (error) {
      if (error instanceof CheckpointDamaged) return error.message;
      throw error;
    }
  }
}
