import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { SLICE_BYTES } from "./spool.js";
import { spooled, spooledWhole } from "./spooled.js";

const headers = { "content-type": "application/json" };

function isStreamed(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === "object" && value !== null && Symbol.asyncIterator in value;
}

async function* listText(items: AsyncIterable<unknown>, before: string, after: string): AsyncGenerator<Uint8Array> {
  let [text, comma] = [`${before}[`, ""];
  const flush = (): Uint8Array => {
    const bytes = Buffer.from(text);
    text = "";
    return bytes;
  };
  for await (const item of items) {
    text += comma + JSON.stringify(item);
    comma = ",";
    if (text.length >= SLICE_BYTES) yield flush();
  }
  text += `]${after}`;
  yield flush();
}

/** Answers with a value as JSON. An async iterable, alone or as the only field `items`, is a list that is streamed. */
export function jsonAnswer(c: Call, log: Log, value: unknown): Response | Promise<Response> {
  if (isStreamed(value)) return spooled(c, log, listText(value, "", ""), { headers });
  const items = (value as { items?: unknown } | null)?.items;
  if (isStreamed(items)) return spooled(c, log, listText(items, '{"items":', "}"), { headers });
  const text = JSON.stringify(value) ?? "";
  return text.length <= SLICE_BYTES ? c.body(text, 200, headers) : spooledWhole(c, log, Buffer.from(text), headers);
}
