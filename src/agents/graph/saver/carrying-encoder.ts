// The checkpointer that is used alone sees one call at a time, and another process may delete a thread between two. So
// it takes a large channel over from an earlier checkpoint only after it has seen that this one is still stored.
import { isDeepStrictEqual } from "node:util";
import type { Checkpoint, CheckpointMetadata, PendingWrite, SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { LRUCache } from "lru-cache";
import type { CheckpointBody, StoredValue, WritesBody } from "../../../storage/checkpoints/graph/rows.js";
import { watch } from "../values/revisions.js";
import { Encoder, type ValueEncoder } from "./encoder.js";

const LONG_TEXT = 64 * 1024;
const MAX_CHARACTERS = 32 * 1024 * 1024;
/** What a channel counts as, apart from its text. */
const CHANNEL_CHARACTERS = 2048;

interface LargeChannel {
  name: string;
  version: unknown;
  /** Its text, or the number of its revision. */
  content: string | number;
  stored: StoredValue;
}

/** By thread and namespace, the checkpoint that was last read or written. */
export type LatestCheckpoints = LRUCache<string, { id: string; channels: LargeChannel[] }>;

export function latestCheckpoints(): LatestCheckpoints {
  return new LRUCache({
    maxSize: MAX_CHARACTERS,
    sizeCalculation: ({ channels }) =>
      channels.reduce((sum, { content }) => sum + CHANNEL_CHARACTERS + String(content).length, 0),
  });
}

function largeChannels({ channel_values, channel_versions }: Checkpoint): Omit<LargeChannel, "stored">[] {
  return Object.entries(channel_values).flatMap(([name, value]) => {
    const content = typeof value === "string" && value.length >= LONG_TEXT ? value : watch(value)?.number;
    return content === undefined ? [] : [{ name, version: channel_versions[name], content }];
  });
}

export interface CarryingThread {
  threadId: string;
  latest: LatestCheckpoints;
  find(namespace: string, checkpointId: string): Promise<CheckpointBody | undefined>;
}

/** Encodes one call's values, apart from the large channels that have not changed since the call before. */
export class CarryingEncoder implements ValueEncoder {
  constructor(
    private readonly serde: SerializerProtocol,
    private readonly share: (document: unknown) => string,
    private readonly thread: CarryingThread,
  ) {}

  remember(namespace: string, checkpoint: Checkpoint, body: CheckpointBody): void {
    this.#note(namespace, checkpoint.id, largeChannels(checkpoint), body);
  }

  async checkpoint(namespace: string, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<CheckpointBody> {
    const large = largeChannels(checkpoint);
    const last = this.thread.latest.get(this.#key(namespace));
    const carried = (last?.channels ?? [])
      .filter(({ stored: _, ...channel }) => large.some((other) => isDeepStrictEqual(other, channel)))
      .map(({ name, stored }): [string, StoredValue] => [name, stored]);
    // The values are read before the database is asked, since the next step may change them meanwhile.
    const encoder = this.#encoder();
    encoder.remember(namespace, checkpoint, { channels: carried });
    const body = await encoder.checkpoint(namespace, checkpoint, metadata);
    if (last && carried.length > 0) {
      const kept = (await this.thread.find(namespace, last.id))?.channels ?? [];
      if (!carried.every((channel) => kept.some((other) => isDeepStrictEqual(other, channel)))) {
        this.thread.latest.delete(this.#key(namespace));
        return this.checkpoint(namespace, checkpoint, metadata);
      }
    }
    this.#note(namespace, checkpoint.id, large, body);
    return body;
  }

  writes(writes: PendingWrite[], task: string, path?: string): Promise<WritesBody> {
    return this.#encoder().writes(writes, task, path);
  }

  #encoder(): Encoder {
    return new Encoder(this.serde, this.share);
  }

  #key(namespace: string): string {
    return JSON.stringify([this.thread.threadId, namespace]);
  }

  #note(namespace: string, id: string, large: Omit<LargeChannel, "stored">[], body: CheckpointBody): void {
    const stored = new Map(body.channels);
    const channels = large.flatMap((channel) => {
      const value = stored.get(channel.name);
      return value ? [{ ...channel, stored: value }] : [];
    });
    if (channels.length > 0) this.thread.latest.set(this.#key(namespace), { id, channels });
  }
}
