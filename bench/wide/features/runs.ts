import { createParser } from "eventsource-parser";
import { say } from "../../../test/support/server.js";
import { until } from "../../../test/support/until.js";
import type { Feature } from "../feature.js";
import { many, times } from "../inputs.js";
import type { Json } from "../scene.js";

export const runs: Feature = {
  small: 5,
  unit: "runs",
  async setUp({ http, sdk, inputs, server }, size) {
    const texts = times(size, () => inputs.text(200));
    const input = (n: number): Json => say(String(texts[n]));
    const reply = (values: Json): string => values.messages[1].content;
    const stopped = async (thread: string): Promise<string> => (await sdk.threads.get(thread)).status;
    return {
      "run them, eight at once": {
        grows: "linear",
        expect: texts,
        once: true,
        HTTP: () => many(size, (n) => http("POST /runs/wait", { assistant_id: "echo", input: input(n) }).then(reply)),
        SDK: () => many(size, (n) => sdk.runs.wait(null, "echo", { input: input(n) }).then(reply)),
      },
      "cancel them while they wait": {
        grows: "linear",
        expect: "idle",
        once: true,
        fresh: async () => {
          const thread = await server.thread();
          await many(size, (n) => sdk.runs.create(thread, "echo", { input: input(n), afterSeconds: 3600 }));
          return thread;
        },
        HTTP: (thread_id) => http("POST /runs/cancel", { thread_id, status: "all" }).then(() => stopped(thread_id)),
        SDK: (threadId) => sdk.runs.cancelMany({ threadId, status: "all" }).then(() => stopped(threadId)),
      },
    };
  },
};

interface Frame {
  event?: string;
  data: Json;
}

async function* framesOf(response: Promise<Response>): AsyncGenerator<Frame> {
  const frames: Frame[] = [];
  const parser = createParser({ onEvent: ({ event, data }) => frames.push({ event, data: JSON.parse(data) }) });
  for await (const text of (await response).body?.pipeThrough(new TextDecoderStream()) ?? []) {
    parser.feed(text);
    yield* frames.splice(0);
  }
}

/** The text that a stream's frames add up to. The thread protocol's stream stays open after the run. */
async function streamed(frames: AsyncIterable<Frame>): Promise<string> {
  let text = "";
  for await (const { event, data } of frames) {
    if (event === "messages") text += data.params ? (data.params.data.delta?.text ?? "") : data[0].content;
    if (event === "lifecycle" && data.params.namespace.length === 0 && data.params.data.event === "completed") break;
  }
  return text;
}

export const streams: Feature = {
  small: 300,
  unit: "tokens",
  async setUp({ request, sdk, printed, inputs, server }, size) {
    const text = `${times(size / 10, () => inputs.text(40))
      .join(" ")
      .slice(0, size - 1)}.`;
    const input = say(text);
    const streamMode = "messages-tuple";
    const { thread_id, run_id } = await server.turn(await server.thread(), "spell", text);
    const replay = `/threads/${thread_id}/runs/${run_id}/stream?stream_mode=${streamMode}`;
    return {
      "stream a reply": {
        grows: "linear",
        expect: text,
        once: true,
        HTTP: () =>
          streamed(framesOf(request("POST /runs/stream", { assistant_id: "spell", input, stream_mode: streamMode }))),
        SDK: () => streamed(sdk.runs.stream(null, "spell", { input, streamMode })),
        command: async () => (await printed("run", "spell", text, "--no-stdin")).trim(),
      },
      "replay it": {
        grows: "linear",
        expect: text,
        HTTP: () => streamed(framesOf(server.fetch(replay, { headers: { "last-event-id": "-1" } }))),
        SDK: () => streamed(sdk.runs.joinStream(thread_id, run_id, { streamMode, lastEventId: "-1" })),
      },
      "replay it in the thread protocol": {
        grows: "linear",
        expect: text,
        HTTP: () =>
          streamed(
            framesOf(request(`POST /threads/${thread_id}/stream/events`, { channels: ["messages", "lifecycle"] })),
          ),
      },
    };
  },
};

export const webhooks: Feature = {
  small: 4,
  unit: "calls",
  async setUp({ http, sdk, command, inputs, webhooks: receiver }, size) {
    const list = (): Promise<Json[]> => http("GET /runs/webhooks?limit=10000");
    const send = async (status: number, submit: (runs: Json[]) => Promise<unknown[]>): Promise<number> => {
      const expected = receiver.received + size;
      const made = await submit(times(size, () => ({ input: say(inputs.text(200)), webhook: receiver.url(status) })));
      await until(() => receiver.received >= expected);
      return made.length;
    };
    const overHttp = (runs: Json[]): Promise<Json[]> =>
      http(
        "POST /runs/batch",
        runs.map((run) => ({ ...run, assistant_id: "echo" })),
      );
    await send(410, overHttp);
    await until(async () => (await list()).length === size);
    return {
      "a batch of runs that each call one": {
        grows: "linear",
        expect: size,
        once: true,
        HTTP: () => send(200, overHttp),
        SDK: () => send(200, (runs) => sdk.runs.createBatch(runs.map((run) => ({ ...run, assistantId: "echo" })))),
      },
      "list those given up": {
        grows: "linear",
        expect: size,
        HTTP: async () => (await list()).length,
        command: async () => (await command("webhooks", "ls")).length,
      },
      "send them again": {
        grows: "linear",
        expect: size,
        command: () => send(410, () => command("webhooks", "resend", "--all")),
      },
    };
  },
};
