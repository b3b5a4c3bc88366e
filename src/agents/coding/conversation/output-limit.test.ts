import { expect, test } from "vitest";
import { Conversation } from "./conversation.js";
import { OutputLimit } from "./output-limit.js";

function limited(maxBytes: number) {
  const limit = new OutputLimit(maxBytes);
  return { limit, conversation: new Conversation({ messages: [] }, async () => {}, limit) };
}

test("a turn that is stopped in a long text keeps that text's end too", async () => {
  const { limit, conversation } = limited(8);
  await conversation.beginReply();
  await conversation.beginBlock({ type: "text", text: "" });
  for (const piece of ["begins", " and goes on to the e", "nd"]) await conversation.addToBlock(piece);
  const { values } = await conversation.cutOff();
  expect(values.messages).toMatchObject([{ content: "begins\n[... 21 bytes of output left out ...]\nnd" }]);
  expect(limit.notices).toHaveLength(1);
});

test("a subagent's call keeps 32 KiB of its arguments and of its result, and is no message", async () => {
  const { limit, conversation } = limited(2 ** 20);
  const long = "x".repeat(100_000);
  const args = { path: "a", lines: [1], content: long };
  await conversation.toolStarted({ type: "tool_call", id: "inner", name: "Write", args }, ["tools:outer"]);
  const [started] = conversation.values.subagent_calls ?? [];
  await conversation.toolEnded("inner", long, true, ["tools:outer"]);
  const cut = expect.stringMatching(/^x+\n.* left out .*\nx+$/);
  expect(started).toEqual({ parent_id: "outer", id: "inner", name: "Write", args: { ...args, content: cut } });
  expect(conversation.values).toEqual({
    messages: [],
    subagent_calls: [{ ...started, result: { content: cut, status: "error" } }],
  });
  expect(JSON.stringify(conversation.values).length).toBeLessThan(2 * 32 * 1024);
  expect(limit.notices).toEqual([]);
});

test("results that never end stop the turn", async () => {
  const { conversation } = limited(100);
  const endless = async () => {
    for (;;) await conversation.toolEnded("x".repeat(2 ** 20), "", false, []);
  };
  await expect(endless()).rejects.toMatchObject({ name: "TurnLimitReached" });
});
