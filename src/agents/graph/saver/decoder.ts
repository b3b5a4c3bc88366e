import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  compareWritesSortKeys,
  type SerializerProtocol,
  writesSortKey,
} from "@langchain/langgraph-checkpoint";
import type { DocumentReader } from "../../../platform/db/documents.js";
import type { StoredCheckpoint, StoredValue, WritesBody } from "../../../storage/checkpoints/graph/rows.js";
import { MARK, revive } from "../values/markers.js";
import { isStockSerialiser } from "./stock-serialiser.js";

export type StoredWrite = [task: string, channel: string, value: StoredValue];

/**
 * A checkpoint's writes, in the order that a step applies them. Of a task's ordinary writes the first to be stored
 * counts, and of its errors, interrupts and answers, which have negative indexes, the last.
 */
export function mergeWrites(bodies: WritesBody[]): StoredWrite[] {
  const merged = new Map<string, { key: ReturnType<typeof writesSortKey>; write: StoredWrite }>();
  for (const { task, path, writes } of bodies) {
    for (const [index, channel, value] of writes) {
      const slot = `${index} ${task}`;
      if (index >= 0 && merged.has(slot)) continue;
      merged.set(slot, { key: writesSortKey(path, task, index), write: [task, channel, value] });
    }
  }
  return [...merged.values()].sort((a, b) => compareWritesSortKeys(a.key, b.key)).map(({ write }) => write);
}

/** Turns the rows of one thread back into LangGraph's values. */
export class Decoder {
  /** Lists' items by their JSON. */
  readonly #items: Map<string, Promise<unknown>> | undefined;

  /**
   * With `shareItems`, equal items of lists become one object, which saves reviving every message of every checkpoint
   * in a history. It is for values that are only looked at.
   */
  constructor(
    private readonly serde: SerializerProtocol,
    private readonly documents: DocumentReader,
    shareItems = false,
  ) {
    if (shareItems) this.#items = new Map();
  }

  async tuple({ body, writes, parent_id, ...place }: StoredCheckpoint): Promise<CheckpointTuple> {
    const pending = mergeWrites(writes);
    const stored = [...body.channels.map(([, value]) => value), ...pending.map(([, , value]) => value)];
    const [rest, metadata, ...values] = await this.values([["plain", body.checkpoint], body.metadata, ...stored]);
    const channel_values = Object.fromEntries(body.channels.map(([name], index) => [name, values[index]]));
    return {
      config: { configurable: place },
      checkpoint: { ...(rest as Checkpoint), id: place.checkpoint_id, channel_values },
      metadata: metadata as CheckpointMetadata,
      parentConfig: parent_id ? { configurable: { ...place, checkpoint_id: parent_id } } : undefined,
      pendingWrites: pending.map(([task, channel], index) => [task, channel, values[body.channels.length + index]]),
    };
  }

  async writes(writes: StoredWrite[]): Promise<CheckpointPendingWrite[]> {
    const values = await this.values(writes.map(([, , value]) => value));
    return writes.map(([task, channel], index) => [task, channel, values[index]]);
  }

  /** Reads them as one document, so that their parts are fetched together. */
  async values(stored: StoredValue[]): Promise<unknown[]> {
    const documents = await this.documents.read<unknown[]>({ a: stored.map((value) => value[1]) });
    return Promise.all(
      stored.map(([type, , encoding], index) => {
        const document = documents[index];
        if (encoding) {
          return this.serde.loadsTyped(type, new Uint8Array(Buffer.from(document as string, "base64"))).then(revive);
        }
        return type === "plain" ? document : this.#revive(document);
      }),
    );
  }

  #revive(document: unknown): Promise<unknown> {
    const load = (json: string): Promise<unknown> => {
      const isPlain = isStockSerialiser(this.serde) && !json.includes('"lc":');
      const loading = isPlain ? Promise.resolve(JSON.parse(json)) : this.serde.loadsTyped("json", Buffer.from(json));
      return json.includes(MARK) ? loading.then(revive) : loading;
    };
    const items = this.#items;
    if (!items || !Array.isArray(document)) return load(JSON.stringify(document));
    return Promise.all(
      document.map((item) => {
        if (typeof item !== "object") return item;
        const json = JSON.stringify(item);
        if (!items.has(json)) items.set(json, load(json));
        return items.get(json);
      }),
    );
  }
}
