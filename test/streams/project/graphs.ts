import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import { Annotation, interrupt, MessagesAnnotation, StateGraph, StreamChannel } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { z } from "zod";

/** Answers the prompts that test/streams/agents.ts describes. */
class PromptedModel extends BaseChatModel {
  _llmType() {
    return "prompted";
  }

  async _generate() {
    throw new Error("This model only streams.");
  }

  async *_streamResponseChunks(messages, { signal }, runManager) {
    const id = crypto.randomUUID();
    for await (const fields of pieces(messages.at(-1), signal)) {
      const message = new AIMessageChunk({ id, content: "", ...fields });
      const chunk = new ChatGenerationChunk({ text: message.text, message });
      yield chunk;
      await runManager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

async function* pieces(last, signal) {
  const words = (text: string) => text.split(/(?= )/).map((content) => ({ content }));
  if (last.type === "tool") return yield* words("The tool is done.");
  const [verb, path] = last.text.split(" ");
  if (verb === "throw") throw new RangeError("The model broke.");
  if (verb === "tool" || verb === "ask") {
    const name = verb === "ask" ? "confirm" : "double";
    yield { tool_call_chunks: [{ index: 0, id: crypto.randomUUID(), name, args: '{"n"' }] };
    return yield { tool_call_chunks: [{ index: 0, args: ":2}" }] };
  }
  if (verb === "stall" && !existsSync(path)) {
    yield* words("Never finished");
    await sleep(600_000, null, { signal });
  }
  yield* words("Heard");
  while (verb === "gate" && !existsSync(path)) await sleep(10, null, { signal });
  yield* words(` you say ${verb}.`);
}

const schema = z.object({ n: z.number() });
const double = tool(({ n }) => String(2 * n), { name: "double", schema });
const confirm = tool(() => interrupt({ question: "Go on?" }).decisions[0].type, { name: "confirm", schema });
const model = new PromptedModel({ tags: ["prompted"] });

export const agent = new StateGraph(MessagesAnnotation)
  .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
  .addNode("tools", new ToolNode([double, confirm]))
  .addEdge("__start__", "model")
  .addConditionalEdges("model", toolsCondition)
  .addEdge("tools", "model")
  .compile();

export const nested = new StateGraph(MessagesAnnotation)
  .addNode("note", (_, { writer }) => {
    writer({ name: "progress", payload: 1 });
    writer("plain");
  })
  .addNode("inner", agent)
  .addEdge("__start__", "note")
  .addEdge("note", "inner")
  .compile();

function totals() {
  const channel = StreamChannel.remote("totals");
  return {
    init: () => ({ totals: channel }),
    process: ({ method, params }) => {
      if (method === "values") channel.push(params.data.n);
      return true;
    },
  };
}

export const sum = new StateGraph(Annotation.Root({ n: Annotation<number>, other: Annotation<string> }))
  .addNode("one", ({ n }) => ({ n: n + 1 }))
  .addNode("two", ({ n }) => ({ n: n + 2 }))
  .addEdge("__start__", "one")
  .addEdge("one", "two")
  .compile({ transformers: [totals] });

export const pair = new StateGraph(
  Annotation.Root({ left: Annotation<string>, right: Annotation<string>, note: Annotation }),
)
  .addNode("askLeft", () => ({ left: interrupt("left?") }))
  .addNode("askRight", () => ({ right: interrupt("right?") }))
  .addEdge("__start__", "askLeft")
  .addEdge("__start__", "askRight")
  .compile();

/** Streams `count` custom events of `size` characters. */
export const flood = new StateGraph(Annotation.Root({ count: Annotation<number>, size: Annotation<number> }))
  .addNode("pour", ({ count, size }, { writer }) => {
    for (let n = 0; n < count; n++) writer({ n, filler: "x".repeat(size) });
  })
  .addEdge("__start__", "pour")
  .compile();
