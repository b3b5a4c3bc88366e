import { createParser } from "eventsource-parser";

export interface TokenCounts {
  /** Not counting the tokens read from or written to the prompt cache. */
  input_tokens: number;
  output_tokens: number;
  cache_read_input_tokens: number;
  cache_creation_input_tokens: number;
}

const FIELDS = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"] as const;
const MAX_JSON_CHARACTERS = 16 * 1024 * 1024;

export interface TokenMeter {
  write(text: string): void;
  end(): void;
}

/** Reads one Messages API response as it passes, and reports each rise in its token counts. */
export function meterTokens(streaming: boolean, count: (added: Partial<TokenCounts>) => void): TokenMeter {
  const seen: Partial<TokenCounts> = {};
  const read = (json: string): void => {
    let usage: Record<string, unknown> | undefined;
    try {
      const body = JSON.parse(json);
      usage = body.usage ?? body.message?.usage;
    } catch {
      // The harness gets the same bytes, and says what is wrong with them.
    }
    for (const field of FIELDS) {
      const total = usage?.[field];
      if (typeof total !== "number" || total <= (seen[field] ?? 0)) continue;
      count({ [field]: total - (seen[field] ?? 0) });
      seen[field] = total;
    }
  };
  if (streaming) {
    const parser = createParser({ onEvent: ({ data }) => data.includes('"usage"') && read(data) });
    return { write: (text) => parser.feed(text), end: () => {} };
  }
  let body = "";
  return {
    write: (text) => {
      if (body.length < MAX_JSON_CHARACTERS) body += text;
    },
    end: () => read(body),
  };
}
