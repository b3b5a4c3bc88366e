import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  type PendingWrite,
  type SerializerProtocol,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import type { CheckpointBody, StoredValue, WritesBody } from "../../../storage/checkpoints/graph/rows.js";
import { watch } from "../values/revisions.js";
import { isStockSerialiser } from "./stock-serialiser.js";

interface Channel {
  version: ChannelVersions[string] | undefined;
  value: unknown;
  stored: StoredValue;
}

function parse(type: string, bytes: Uint8Array): { value: unknown } | undefined {
  try {
    return type === "json" ? { value: JSON.parse(Buffer.from(bytes).toString()) } : undefined;
  } catch {
    return undefined;
  }
}

/** Turns the checkpoints and writes of one thread into the bodies of rows. */
export interface ValueEncoder {
  /** Tells it how a checkpoint that has been read is stored. */
  remember(namespace: string, checkpoint: Checkpoint, body: CheckpointBody): void;
  checkpoint(namespace: string, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<CheckpointBody>;
  writes(writes: PendingWrite[], task: string, path?: string): Promise<WritesBody>;
}

/** For a thread whose parts stay for as long as it is in use. */
export class Encoder implements ValueEncoder {
  /** By namespace and name, each channel as it last was, so that one which a step left alone is not serialised again. */
  readonly #channels = new Map<string, Map<string, Channel>>();

  /** `share` returns a document's root as JSON, and sees that its parts are stored no later than the row. */
  constructor(
    private readonly serde: SerializerProtocol,
    private readonly share: (document: unknown) => string,
  ) {}

  remember(
    namespace: string,
    { channel_values, channel_versions }: Checkpoint,
    { channels }: Pick<CheckpointBody, "channels">,
  ): void {
    const entries = channels.map(([name, stored]): [string, Channel] => [
      name,
      { version: channel_versions[name], value: channel_values[name], stored },
    ]);
    this.#channels.set(namespace, new Map(entries));
  }

  async checkpoint(namespace: string, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<CheckpointBody> {
    const { id: _, channel_values, ...rest } = checkpoint;
    const earlier = this.#channels.get(namespace);
    const channels = Object.entries(channel_values).map(async ([name, value]): Promise<[string, StoredValue]> => {
      const last = earlier?.get(name);
      const same = last && last.version === checkpoint.channel_versions[name] && Object.is(last.value, value);
      return [name, same ? last.stored : await this.#value(value)];
    });
    const [storedMetadata, stored] = await Promise.all([this.#value(metadata), Promise.all(channels)]);
    const body = { checkpoint: JSON.parse(this.share(rest)), metadata: storedMetadata, channels: stored };
    this.remember(namespace, checkpoint, body);
    return body;
  }

  async writes(writes: PendingWrite[], task: string, path = ""): Promise<WritesBody> {
    const stored = writes.map(
      async ([channel, value], index): Promise<WritesBody["writes"][number]> => [
        Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : index,
        channel,
        await this.#value(value),
      ],
    );
    return { task, path, writes: await Promise.all(stored) };
  }

  async #value(value: unknown): Promise<StoredValue> {
    if (isStockSerialiser(this.serde) && watch(value)?.isJson) return ["json", JSON.parse(this.share(value))];
    const [type, bytes] = await this.serde.dumpsTyped(value);
    const json = parse(type, bytes);
    if (json) return [type, JSON.parse(this.share(json.value))];
    return [type, JSON.parse(this.share(Buffer.from(bytes).toString("base64"))), "base64"];
  }
}
