import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  maxChannelVersion,
  type PendingWrite,
  type SerializerProtocol,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import type { Queryable } from "../../../platform/db/database.js";
import type { JsonObject } from "../../../platform/json.js";
import { type GraphTables, type Place, type StoredCheckpoint, toRow } from "../../../storage/checkpoints/graph/rows.js";
import { matchesFilter } from "../../../storage/checkpoints/metadata-filter.js";
import { type Decoder, mergeWrites, type StoredWrite } from "./decoder.js";
import type { ValueEncoder } from "./encoder.js";

const PAGE = 100;

/** How one call reads and writes its thread. */
export interface ThreadAccess {
  encoder: ValueEncoder;
  decoder: Decoder;
  /** Stores a row together with the parts that `encoder` has shared. */
  insert(kind: (rows: string) => string, row: JsonObject): void | Promise<void>;
}

function keyOf({ configurable }: RunnableConfig, name: "thread_id" | "checkpoint_ns"): string | undefined {
  const key = configurable?.[name];
  return key === undefined || key === null ? undefined : String(key);
}

function required(key: string | undefined, name: string): string {
  if (key) return key;
  throw new Error(`The checkpointer needs a ${name}. Pass it in the call's config: { configurable: { ${name} } }.`);
}

/** Tidemark's checkpointer, apart from how its rows reach the database. */
export abstract class RowSaver extends BaseCheckpointSaver {
  constructor(
    private readonly db: Queryable,
    private readonly tables: GraphTables,
    serde?: SerializerProtocol,
  ) {
    super(serde);
  }

  protected abstract access(threadId: string): ThreadAccess;

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const row = await this.#find(config);
    if (!row) return undefined;
    const { decoder, encoder } = this.access(row.thread_id);
    const tuple = await this.#decode(row, decoder);
    encoder.remember(row.checkpoint_ns, tuple.checkpoint, row.body);
    return tuple;
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { filter, before } = options;
    let wanted = options.limit ?? Number.POSITIVE_INFINITY;
    const selection = {
      thread_id: keyOf(config, "thread_id"),
      checkpoint_ns: keyOf(config, "checkpoint_ns"),
      checkpoint_id: getCheckpointId(config) || undefined,
      before: before && getCheckpointId(before),
      limit: filter ? PAGE : Math.min(wanted, PAGE),
    };
    let reading: { threadId: string; decoder: Decoder } | undefined;
    for (let after: Place | undefined; wanted > 0; ) {
      const rows = await this.tables.select(this.db, { ...selection, after });
      for (const row of rows) {
        const threadId = row.thread_id;
        if (reading?.threadId !== threadId) reading = { threadId, decoder: this.access(threadId).decoder };
        const { decoder } = reading;
        if (filter && !matchesFilter((await decoder.values([row.body.metadata]))[0] as object, filter)) continue;
        yield await this.#decode(row, decoder);
        if (--wanted <= 0) return;
      }
      if (rows.length < selection.limit) return;
      after = rows.at(-1);
    }
  }

  /** Every channel is stored, whatever `newVersions` says has changed, since unchanged content costs nothing. */
  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    _newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const thread_id = required(keyOf(config, "thread_id"), "thread_id");
    const place = { checkpoint_ns: keyOf(config, "checkpoint_ns") ?? "", checkpoint_id: checkpoint.id };
    const parent_id = getCheckpointId(config) || undefined;
    const root_id = place.checkpoint_ns ? metadata.parents?.[""] : undefined;
    const { encoder, insert } = this.access(thread_id);
    const body = await encoder.checkpoint(place.checkpoint_ns, checkpoint, metadata);
    await insert(this.tables.insertCheckpoints, toRow({ ...place, parent_id, root_id }, body));
    return { configurable: { thread_id, ...place } };
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    const { encoder, insert } = this.access(required(keyOf(config, "thread_id"), "thread_id"));
    const checkpoint_id = required(getCheckpointId(config), "checkpoint_id");
    const place = { checkpoint_ns: keyOf(config, "checkpoint_ns") ?? "", checkpoint_id };
    await insert(this.tables.insertWrites, toRow(place, await encoder.writes(writes, taskId, taskPath)));
  }

  /** Reads ancestors a page at a time, and revives only the channels that are asked for. */
  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const found = new Map(options.channels.map((name) => [name, { steps: [] as StoredWrite[][] } as Trail]));
    const unseeded = new Map(found);
    const start = found.size > 0 ? await this.#find(options.config) : undefined;
    for (let checkpoint_id = start?.parent_id; start && checkpoint_id && unseeded.size > 0; ) {
      const ancestors = await this.tables.lineage(this.db, { ...start, checkpoint_id }, PAGE);
      for (const { body, writes } of ancestors) {
        const merged = mergeWrites(writes);
        for (const [name, trail] of unseeded) {
          trail.steps.push(merged.filter(([, channel]) => channel === name));
          trail.seed = body.channels.find(([channel]) => channel === name)?.[1];
          if (trail.seed) unseeded.delete(name);
        }
      }
      checkpoint_id = ancestors.at(-1)?.parent_id;
    }
    const decoder = start && this.access(start.thread_id).decoder;
    const histories: [string, DeltaChannelHistory][] = [];
    for (const [name, { steps, seed }] of found) {
      const writes = (await decoder?.writes(steps.reverse().flat())) ?? [];
      histories.push([name, seed && decoder ? { writes, seed: (await decoder.values([seed]))[0] } : { writes }]);
    }
    return Object.fromEntries(histories);
  }

  async #find(config: RunnableConfig): Promise<StoredCheckpoint | undefined> {
    const thread_id = keyOf(config, "thread_id");
    if (thread_id === undefined) return undefined;
    const checkpoint_ns = keyOf(config, "checkpoint_ns") ?? "";
    const checkpoint_id = getCheckpointId(config) || undefined;
    return (await this.tables.select(this.db, { thread_id, checkpoint_ns, checkpoint_id, limit: 1 }))[0];
  }

  async #decode(row: StoredCheckpoint, decoder: Decoder): Promise<CheckpointTuple> {
    const tuple = await decoder.tuple(row);
    const { v, channel_values, channel_versions } = tuple.checkpoint;
    if (v >= 4 || !tuple.parentConfig) return tuple;
    // Before version 4, a checkpoint's pending sends were only among its parent's writes.
    const parentWrites = mergeWrites((await this.#find(tuple.parentConfig))?.writes ?? []);
    const sends = await decoder.writes(parentWrites.filter(([, channel]) => channel === TASKS));
    const versions = Object.values(channel_versions);
    channel_values[TASKS] = sends.map(([, , send]) => send);
    tuple.checkpoint.channel_versions = {
      ...channel_versions,
      [TASKS]: versions.length > 0 ? maxChannelVersion(...versions) : this.getNextVersion(undefined),
    };
    return tuple;
  }
}

/** A delta channel's writes at each ancestor, nearest first, and its value at the last of them. */
interface Trail {
  steps: StoredWrite[][];
  seed?: StoredWrite[2];
}
