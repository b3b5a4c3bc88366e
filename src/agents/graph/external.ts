import { setTimeout as sleep } from "node:timers/promises";
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import type { Queryable } from "../../platform/db/database.js";
import { CheckpointDamaged, messageOf, TidemarkError } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { type CopyPoint, EXTERNAL_GRAPH_FORMAT, type ExternalStates } from "../../storage/checkpoints/graph/formats.js";
import type { Place } from "../../storage/checkpoints/graph/rows.js";
import type { Checkpointer } from "./checkpointer.js";
import { putWritesAgain } from "./put-writes-again.js";

export interface ExternalSaver {
  saver: BaseCheckpointSaver;
  /** `BaseCheckpointSaver` itself can only delete whole threads. */
  remove?(places: Place[]): Promise<void>;
  close?(): Promise<void>;
}

const SWEEP_MS = 10_000;
const ADOPT_PATIENCE_MS = 60_000;

function unavailable(cause: unknown): never {
  const message = `The checkpointer failed: ${messageOf(cause)}`;
  throw new TidemarkError("CheckpointerUnavailable", "unavailable", message, { cause });
}

/** Tells the checkpointer's failures apart from the graph's. */
function guarded(saver: BaseCheckpointSaver): BaseCheckpointSaver {
  const calls = (["getTuple", "put", "putWrites", "getDeltaChannelHistory"] as const).map((name) => [
    name,
    (...args: unknown[]) => (async () => Reflect.apply(saver[name], saver, args))().catch(unavailable),
  ]);
  const { serde, list, getNextVersion } = saver;
  return { ...Object.fromEntries(calls), serde, list: list.bind(saver), getNextVersion: getNextVersion.bind(saver) };
}

/** A checkpointer outside the database. It follows what happens to threads, by way of `external_deletions`. */
export class ExternalCheckpointer implements Checkpointer, ExternalStates {
  readonly format = EXTERNAL_GRAPH_FORMAT;
  readonly deletions: Loop;
  readonly #saver: BaseCheckpointSaver;

  constructor(
    private readonly db: Queryable,
    private readonly external: ExternalSaver,
    log: Log,
  ) {
    this.#saver = guarded(external.saver);
    this.deletions = new Loop("delete from the checkpointer", SWEEP_MS, log, (signal) => this.#sweep(signal));
  }

  saverFor(): BaseCheckpointSaver {
    return this.#saver;
  }

  /** A deleted thread's id can be used again, but nothing may be stored under it until the deletion is through. */
  async adopt(threadId: string, hasState: boolean, signal?: AbortSignal): Promise<void> {
    if (hasState) return;
    const sql = `WITH thread AS (UPDATE tidemark.threads SET external_state = true WHERE thread_id = $1)
      SELECT FROM tidemark.external_deletions WHERE thread_id = $1`;
    const deadline = performance.now() + ADOPT_PATIENCE_MS;
    while ((await this.db.query(sql, [threadId])).length > 0) {
      if (performance.now() > deadline) unavailable(`an earlier thread ${threadId} has not been deleted from it yet.`);
      this.deletions.wake();
      await sleep(50, undefined, { signal });
    }
  }

  async copy(
    { threadId, checkpointId, withPending }: CopyPoint,
    forkId: string,
    commit: () => Promise<void>,
  ): Promise<void> {
    // The transaction that creates the fork takes this row back.
    await this.db.query("INSERT INTO tidemark.external_deletions VALUES ($1, now() + interval '1 hour')", [forkId]);
    const lineage = new Set<string>();
    for (let checkpoint_id: string | undefined = checkpointId; checkpoint_id; ) {
      const tuple = await this.#saver.getTuple({
        configurable: { thread_id: threadId, checkpoint_ns: "", checkpoint_id },
      });
      if (!tuple && checkpoint_id === checkpointId) {
        throw new CheckpointDamaged(`The checkpointer has lost checkpoint ${checkpointId} of thread ${threadId}.`);
      }
      const whole = withPending || checkpoint_id !== checkpointId;
      if (tuple) await this.#put(forkId, whole ? tuple : { ...tuple, pendingWrites: [] });
      if (whole) lineage.add(checkpoint_id);
      checkpoint_id = tuple?.parentConfig?.configurable?.checkpoint_id;
    }
    for await (const tuple of this.#saver.list({ configurable: { thread_id: threadId } })) {
      const inSubgraph = tuple.config.configurable?.checkpoint_ns;
      if (inSubgraph && lineage.has(tuple.metadata?.parents?.[""] ?? "")) await this.#put(forkId, tuple);
    }
    await commit();
  }

  async remove(thread_id: string, checkpointIds: string[]): Promise<void> {
    if (!this.external.remove) return;
    const ids = new Set(checkpointIds);
    const places = checkpointIds.map((checkpoint_id) => ({ thread_id, checkpoint_ns: "", checkpoint_id }));
    for await (const { config, metadata, checkpoint } of this.#saver.list({ configurable: { thread_id } })) {
      // A subgraph that keeps its state between calls has no task id in its namespace.
      const checkpoint_ns: string = config.configurable?.checkpoint_ns ?? "";
      if (!checkpoint_ns.includes(":") || !ids.has(metadata?.parents?.[""] ?? "")) continue;
      places.push({ thread_id, checkpoint_ns, checkpoint_id: checkpoint.id });
    }
    await this.external.remove(places).catch(unavailable);
  }

  async #put(thread_id: string, tuple: CheckpointTuple): Promise<void> {
    const { config, parentConfig, checkpoint, metadata, pendingWrites = [] } = tuple;
    const { checkpoint_ns } = config.configurable ?? {};
    const parent = {
      configurable: { thread_id, checkpoint_ns, checkpoint_id: parentConfig?.configurable?.checkpoint_id },
    };
    const copy = await this.#saver.put(parent, checkpoint, metadata as never, checkpoint.channel_versions);
    await putWritesAgain(this.#saver, copy, pendingWrites);
  }

  async #sweep(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // Putting it off keeps other replicas from it, and has it tried again after a failure.
      const [due] = await this.db.query<{ thread_id: string }>(
        `UPDATE tidemark.external_deletions SET due_at = now() + interval '45 seconds' WHERE thread_id = (
           SELECT thread_id FROM tidemark.external_deletions WHERE due_at <= now() LIMIT 1 FOR UPDATE SKIP LOCKED
         ) RETURNING thread_id`,
      );
      if (!due) return;
      await this.external.saver.deleteThread(due.thread_id);
      await this.db.query("DELETE FROM tidemark.external_deletions WHERE thread_id = $1", [due.thread_id]);
    }
  }
}
