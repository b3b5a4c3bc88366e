import { AttemptPacks } from "../../checkpoints/attempt-packs.js";
import { byDigest, type Pack, packsOf, type Storage, whileStoreIsDown } from "../../checkpoints/packs.js";
import type { Retention } from "../../checkpoints/retention.js";
import { type Checkpoint, removedError, type Snapshots } from "../../checkpoints/rows.js";
import { damageError, firstFault } from "../../checkpoints/verify.js";
import type { AgentSettings } from "../../config/schema.js";
import { CheckpointDamaged } from "../../errors.js";
import { type FolderSettings, PATHS, type PerFolder } from "../../guest/protocol.js";
import type { Attempt, Completed, Durability, Executor, NewState, RunRequest } from "../../runs/executor.js";
import type { SandboxProvider } from "../../sandbox/provider.js";
import { Sandbox } from "../../sandbox/sandbox.js";
import type { WorkingCopies } from "../../sandbox/working-copies.js";
import { DEFAULT_LIMITS } from "../../snapshots/types.js";
import { type CodingValues, Conversation } from "./conversation.js";
import type { Harness, PreparedHarness } from "./harness.js";
import { mergeSessionState, parseInput } from "./input.js";

/** Where the harnesses keep a login, should an agent point one at its workspace. No `exclude` can bring them back. */
const CREDENTIAL_FILES = ["**/.claude/.credentials.json", "**/.codex/auth.json"];
const PROGRESS_MS = 500;

export interface CodingParts {
  storage: Storage;
  provider: SandboxProvider;
  copies: WorkingCopies;
}

/** Runs a harness in a sandbox: restores the thread's files, lets it work, and checkpoints what it did. */
export class CodingExecutor implements Executor {
  readonly format: string;
  readonly description: string | undefined;
  readonly durability: Durability;
  readonly timeoutSeconds: number;
  readonly retention: Retention;
  readonly #folders: PerFolder<FolderSettings>;

  constructor(
    private readonly settings: AgentSettings,
    private readonly harness: Harness,
    private readonly parts: CodingParts,
  ) {
    const { maxBytes = DEFAULT_LIMITS.maxBytes, maxEntries = DEFAULT_LIMITS.maxEntries, exclude } = settings.sandbox;
    ({ description: this.description, durability: this.durability, timeoutSeconds: this.timeoutSeconds } = settings);
    this.format = harness.name;
    this.retention = { turns: settings.sandbox.retainCheckpoints, steps: settings.retainSteps };
    this.#folders = {
      workspace: { exclude: [...exclude, ...CREDENTIAL_FILES], limits: { maxBytes, maxEntries } },
      state: { exclude: ["/*", ...harness.stateEntries.map((name) => `!/${name}`)], limits: DEFAULT_LIMITS },
    };
  }

  validate(request: RunRequest): void {
    parseInput(request);
  }

  async execute(attempt: Attempt): Promise<Completed> {
    const { owner, runId, number, signal } = attempt;
    const { storage, provider, copies } = this.parts;
    const base = attempt.base?.checkpoint;
    const harness = await this.harness.prepare();
    const limits = { workspace: this.#folders.workspace.limits, state: this.#folders.state.limits };
    const basePacks = byDigest(base ? await this.#presentPacks(base, signal) : []);
    const packs = new AttemptPacks(storage, { owner, runId, attempt: number, signal }, basePacks, limits);

    // With no checkpoint to restore, nothing would clear out a copy that a rolled-back run left.
    const copy = await copies.take(attempt.threadId, signal, { fresh: !base });
    let sandbox: Sandbox | undefined;
    let clean: { checkpointId: string; bytes: number } | undefined;
    try {
      const { toolchains } = this.settings.sandbox;
      const spec = { volume: copy.volume, files: harness.files, toolchains, folders: this.#folders };
      sandbox = await Sandbox.start(provider, { ...spec, packs, signal });
      if (base && copy.checkpointId !== base.checkpointId) await this.#restore(attempt, sandbox, base, packs);
      const state = await this.#turn(attempt, sandbox, harness, packs);
      // Without its caches the copy is still right, and the next capture only reads more.
      const [completed] = await Promise.all([attempt.complete(state), sandbox.saveCaches().catch(() => {})]);
      const { workspace, state: transcript } = state.files.snapshots;
      clean = {
        ...completed,
        bytes: [workspace, transcript].reduce((sum, { bytes, entries }) => sum + bytes + entries * 2048, 0),
      };
      return completed;
    } catch (error) {
      // The last step is the thread's state even if the turn fails, and its upload needs the sandbox.
      await attempt.settled();
      throw error;
    } finally {
      await sandbox?.stop();
      await copy.release(clean);
    }
  }

  /** Even a turn that needs no restore builds on these packs, and would pass their loss on to its own checkpoint. */
  async #presentPacks(base: Checkpoint, signal: AbortSignal): Promise<Pack[]> {
    const { storage } = this.parts;
    if (!base.snapshots) throw removedError(base.checkpointId);
    const packs = await packsOf(storage.db, base.checkpointId);
    const fault = await whileStoreIsDown(storage, signal, () => firstFault(storage, packs));
    if (fault) throw await damageError(storage, base, fault);
    return packs;
  }

  async #restore(attempt: Attempt, sandbox: Sandbox, base: Checkpoint, packs: AttemptPacks): Promise<void> {
    const snapshots = base.snapshots as Snapshots;
    const total = [...snapshots.workspace.packs, ...snapshots.state.packs].reduce((sum, pack) => sum + pack.size, 0);
    const progress = setInterval(() => {
      const payload = { type: "restore", bytes: Math.min(packs.bytesRead, total), total_bytes: total };
      attempt.emit({ channel: "custom", data: { name: "tidemark", payload } }).catch(() => {});
    }, PROGRESS_MS);
    try {
      await sandbox.restore(snapshots);
    } catch (error) {
      throw error instanceof CheckpointDamaged ? await damageError(this.parts.storage, base, error.message) : error;
    } finally {
      clearInterval(progress);
    }
  }

  async #turn(
    attempt: Attempt,
    sandbox: Sandbox,
    harness: PreparedHarness,
    packs: AttemptPacks,
  ): Promise<Required<NewState>> {
    const input = parseInput(attempt.request);
    const before = attempt.base?.state.values as CodingValues | undefined;
    const conversation = new Conversation(
      {
        messages: [...(before?.messages ?? []), ...(attempt.continuing ? [] : input.messages)],
        session_state: mergeSessionState(before?.session_state, input.sessionState),
      },
      (event) => attempt.emit(event),
    );
    if (!attempt.continuing) await conversation.publish();

    let parents = attempt.base?.checkpoint.snapshots;
    const capture = async (native: unknown, onRead?: () => void): Promise<Required<NewState>> => {
      const values = { ...conversation.values, messages: [...conversation.values.messages] };
      const files = await packs.accept(await sandbox.capture(parents, onRead === undefined, onRead));
      parents = files.snapshots;
      return { values, tasks: [], native, files };
    };
    const native = await harness.run({
      attempt,
      sandbox,
      conversation,
      prompt: input.prompt,
      sessionState: conversation.values.session_state,
      cwd: PATHS.workspace,
      env: this.settings.sandbox.env,
      maxOutputBytes: this.settings.sandbox.maxOutputBytes ?? this.harness.defaultOutputBytes,
      native: attempt.base?.state.native ?? null,
      step: (native) =>
        attempt.step(async (onRead) => ({
          ...(await capture(native, onRead)),
          tasks: [{ id: attempt.runId, name: "agent", interrupts: [] }],
        })),
    });
    await attempt.settled();
    return capture(native);
  }
}
