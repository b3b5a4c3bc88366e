import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import type { RunId } from "../../test/support/server.js";

/** Milliseconds on a clock that all processes of the machine share. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Resolves once the stream is open. `ended` resolves when the server has closed it. */
export async function read(
  url: string,
  { thread_id, run_id }: RunId,
  mode: string,
  onFrame: (event: string | undefined, data: string) => void,
): Promise<{ ended: Promise<unknown> }> {
  const request = get(`${url}/threads/${thread_id}/runs/${run_id}/stream?stream_mode=${mode}&last_event_id=-1`);
  const [response] = (await once(request, "response")) as [IncomingMessage];
  if (response.statusCode !== 200) throw new Error(`A stream was refused with ${response.statusCode}.`);
  const parser = createParser({ onEvent: ({ event, data }) => onFrame(event, data) });
  return { ended: once(response.setEncoding("utf8").on("data", parser.feed), "end") };
}
