import { randomBytes } from "node:crypto";
import { startScriptedModel } from "../../src/testing/index.js";
import { bash, type RunId, type Server } from "../../test/support/server.js";
import type { Part } from "./part.js";
import { read } from "./reader.js";

const STEPS = 100;
const OUTPUT_BYTES = 20_000;
const IMAGES = 12;
/** The largest that a model is shown. */
const IMAGE_BYTES = 3.75 * 1024 ** 2;

/** The runs' streams in these modes, uncompressed, and how many of their frames are `values`. */
async function streamed(server: Server, runs: RunId[], ...modes: string[]): Promise<string> {
  let bytes = 0;
  let states = 0;
  for (const run of runs) {
    const { ended } = await read(server.url, run, modes.join("&stream_mode="), (event, data) => {
      bytes += Buffer.byteLength(data);
      if (event === "values") states++;
    });
    await ended;
  }
  return `${Number((bytes / 1e6).toPrecision(3))} MB, with ${states} \`values\``;
}

async function succeeded(server: Server, thread: string, agent: string, content: unknown): Promise<RunId> {
  const input = { messages: [{ role: "user", content }] };
  const run = await server.ended(await server.client.runs.create(thread, agent, { input, durability: "exit" }));
  if (run.status !== "success") throw new Error(`A run ended with ${JSON.stringify(run.values).slice(0, 500)}.`);
  return run;
}

function image(): object {
  const bytes = randomBytes(IMAGE_BYTES);
  bytes.write("\x89PNG\r\n", "latin1");
  return { type: "image", mimeType: "image/png", data: bytes.toString("base64") };
}

export const frames: Part = async (newCluster) => {
  let replies = 0;
  // A small count of tokens keeps Claude Code from compacting.
  const usage = { inputTokens: 1000, outputTokens: 10 };
  const step = { ...bash(`base64 /dev/urandom | head -c ${OUTPUT_BYTES}`), usage };
  const model = await startScriptedModel(() => (replies++ < STEPS ? step : { text: "Done.", usage }));
  const server = await (
    await newCluster({ agents: { coder: { type: "claude" }, shell: { type: "command" } } }, model)
  ).add();

  const long = [await succeeded(server, await server.thread(), "coder", "Go")];
  await model.close();

  const thread = await server.thread();
  for (let count = 0; count < IMAGES; count++) await succeeded(server, thread, "shell", [image()]);
  const commands: RunId[] = [];
  for (let count = 0; count < 3; count++) commands.push(await succeeded(server, thread, "shell", "true"));

  return [
    {
      what: `${STEPS} Claude steps that build a 2 MB state, in \`values\``,
      measured: await streamed(server, long, "values"),
    },
    {
      what: "The same in `messages-tuple` and `tools`",
      measured: await streamed(server, long, "messages-tuple", "tools"),
    },
    {
      what: `Three commands after ${IMAGES} images of 3.75 MiB, in \`values\``,
      measured: await streamed(server, commands, "values"),
    },
  ];
};
