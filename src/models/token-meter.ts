import { createParser } from "eventsource-parser";
import { isJsonObject } from "../json.js";
import type { TokenAccount } from "./access.js";
import type { Upstream } from "./upstream.js";

export interface TokenCounts {
  /** Not counting the tokens read from or written to the prompt cache. */
  input_tokens: number;
  output_tokens: number;
  cache_read_input_tokens: number;
  cache_creation_input_tokens: number;
}

const FIELDS = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"] as const;
const MAX_JSON_CHARACTERS = 16 * 1024 * 1024;
const CHARACTERS_PER_TOKEN = 4;
/** About what a streamed event holds beside its piece of the reply. */
const EVENT_OVERHEAD = 80;

/** Counts the tokens of one request, as its response tells them. */
export class TokenMeter {
  readonly #seen: TokenCounts = {
    ...{ input_tokens: 0, output_tokens: 0 },
    ...{ cache_read_input_tokens: 0, cache_creation_input_tokens: 0 },
  };
  /** An estimate of the output since the last count. */
  #uncounted = 0;

  constructor(
    private readonly readUsage: Upstream["readUsage"],
    private readonly account: TokenAccount,
  ) {}

  /** Passes the body on, and counts as it goes. */
  async *watch(response: Response): AsyncGenerator<Uint8Array> {
    const streaming = response.headers.get("content-type")?.includes("event-stream");
    const parser = createParser({ onEvent: ({ data }) => this.#read(data) });
    const decoder = new TextDecoder();
    let json = "";
    for await (const chunk of response.body ?? []) {
      const text = decoder.decode(chunk, { stream: true });
      if (streaming) parser.feed(text);
      else if (json.length < MAX_JSON_CHARACTERS) json += text;
      yield chunk;
    }
    if (json) this.#read(json);
  }

  /** The provider bills a response that was cut off before its totals, so hanging up must not get round a budget. */
  estimateRest(requestBytes: number): void {
    const inputKnown = FIELDS.some((field) => this.#seen[field] > 0);
    this.account.addEstimate(Math.ceil(this.#uncounted + (inputKnown ? 0 : requestBytes / CHARACTERS_PER_TOKEN)));
  }

  #read(json: string): void {
    const totals = json.includes('"usage"') ? this.#totals(json) : undefined;
    if (!totals) {
      this.#uncounted += Math.max(0, json.length - EVENT_OVERHEAD) / CHARACTERS_PER_TOKEN;
      return;
    }
    this.#uncounted = 0;
    for (const field of FIELDS) {
      const total = totals[field];
      if (typeof total !== "number" || !Number.isSafeInteger(total) || total <= this.#seen[field]) continue;
      this.account.add({ [field]: total - this.#seen[field] });
      this.#seen[field] = total;
    }
  }

  #totals(json: string): ReturnType<Upstream["readUsage"]> {
    try {
      const payload: unknown = JSON.parse(json);
      return isJsonObject(payload) ? this.readUsage(payload) : undefined;
    } catch {
      // The harness gets the same bytes, and says what is wrong with them.
      return undefined;
    }
  }
}
