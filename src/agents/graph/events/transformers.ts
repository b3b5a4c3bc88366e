// LangGraph's `createGraphRunStream` keeps every event until its run is over, for readers that may come later. A run
// here has one reader and may last a day, so this applies the same transformers and keeps only what is yet to be read.
import { Readable } from "node:stream";
import {
  convertToProtocolEvent,
  createLifecycleTransformer,
  isNativeTransformer,
  type ProtocolEvent,
  StreamChannel,
  type StreamMode,
  type StreamTransformer,
} from "@langchain/langgraph";

export type GraphChunk = [namespace: string[], mode: string, payload: unknown];

class Pipeline {
  readonly unread = new Readable({ objectMode: true, read: () => {} });
  readonly #transformers: StreamTransformer[] = [];
  readonly #channels: StreamChannel<unknown>[] = [];
  /** What transformers have promised, each of which becomes an event once the graph has stopped. */
  readonly #results: [name: string, value: PromiseLike<unknown>][] = [];
  /** That of the event which the transformers are looking at. */
  #namespace: string[] = [];
  #seq = 0;
  #ended = false;

  add(transformer: StreamTransformer): void {
    this.#transformers.push(transformer);
    transformer.onRegister?.({ push: (namespace, event) => this.#push(namespace, event) });
    const projection = transformer.init();
    if (isNativeTransformer(transformer)) return;
    for (const [name, value] of Object.entries(projection ?? {})) {
      if (StreamChannel.isInstance(value)) {
        this.#channels.push(value);
        if (value.channelName) value._wire((item) => this.#make(`custom:${value.channelName}`, item));
      } else if (typeof (value as PromiseLike<unknown> | undefined)?.then === "function") {
        this.#results.push([name, value as PromiseLike<unknown>]);
      }
    }
  }

  /** It does not wait for the reader, since a graph's stream that fails drops whatever has not been taken from it. */
  async feed(chunks: AsyncIterable<GraphChunk>): Promise<void> {
    try {
      for await (const [namespace, mode, payload] of chunks) {
        const events = convertToProtocolEvent({ namespace, mode: mode as StreamMode, payload, seq: this.#seq });
        for (const event of events) this.#push(namespace, event);
      }
      await this.#finish();
    } catch (error) {
      for (const transformer of this.#transformers) transformer.fail?.(error);
      for (const channel of this.#channels) channel.fail(error);
      throw error;
    } finally {
      this.#ended = true;
      this.unread.push(null);
    }
  }

  async #finish(): Promise<void> {
    const finalising = this.#transformers.map((transformer) => transformer.finalize?.());
    for (const channel of this.#channels) channel.close();
    const results = this.#results.map(async ([name, value]) => this.#make("custom", { name, payload: await value }));
    await Promise.allSettled([...finalising, ...results]);
  }

  #push(namespace: string[], event: ProtocolEvent): void {
    const outer = this.#namespace;
    this.#namespace = namespace;
    const verdicts = this.#transformers.map((transformer) => transformer.process(event));
    this.#namespace = outer;
    if (verdicts.every(Boolean)) this.#keep(event);
  }

  #make(method: string, data: unknown): void {
    const params = { namespace: this.#namespace, timestamp: Date.now(), data };
    this.#keep({ type: "event", seq: this.#seq, method, params } as ProtocolEvent);
  }

  #keep(event: ProtocolEvent): void {
    if (!this.#ended) this.unread.push({ ...event, seq: this.#seq++ });
  }
}

/** Yields a graph's chunks as events, with what its transformers add, and then throws what the graph threw. */
export async function* transformed(
  chunks: AsyncIterable<GraphChunk>,
  factories: readonly (() => StreamTransformer)[] = [],
): AsyncGenerator<ProtocolEvent> {
  const pipeline = new Pipeline();
  for (const create of [createLifecycleTransformer, ...factories]) pipeline.add(create());
  const fed = pipeline.feed(chunks);
  fed.catch(() => {});
  yield* pipeline.unread;
  await fed;
}
