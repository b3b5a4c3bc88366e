import { readFileSync } from "node:fs";
import { join } from "node:path";
import { query, type SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import { expect, onTestFinished, test } from "vitest";
import { cleanEnvironment } from "../../test/support/environment.js";
import { temporaryFolder } from "../../test/support/folders.js";
import { type Script, startScriptedModel } from "./scripted-model.js";

/** The real Claude Code binary, in a folder of its own, with a scripted model behind it. */
async function claudeCode(script: Script) {
  const model = await startScriptedModel(script, { apiKey: "made-up" });
  onTestFinished(() => model.close());
  const cwd = temporaryFolder();
  const env = cleanEnvironment({ ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: "made-up" });
  let resume: string | undefined;
  async function ask(prompt: string): Promise<SDKMessage[]> {
    const messages: SDKMessage[] = [];
    for await (const message of query({
      prompt,
      options: { cwd, env, resume, settingSources: [], permissionMode: "default", allowedTools: ["Bash"] },
    })) {
      messages.push(message);
      resume = message.session_id;
    }
    return messages;
  }
  return { model, cwd, ask };
}

test("drives Claude Code through tool calls and a resumed turn", async () => {
  const usage = { inputTokens: 100, outputTokens: 7 };
  const { model, cwd, ask } = await claudeCode([
    {
      reasoning: "A file is wanted.",
      text: "Writing it.",
      toolCalls: [
        { name: "Bash", input: { command: "echo 'tide 🌊' | tee note.txt" }, id: "toolu_write" },
        { name: "Bash", input: { command: "exit 3" } },
      ],
      usage,
    },
    { text: "It is written.", usage },
    "Still here.",
  ]);

  const first = await ask("Write a note");
  expect(readFileSync(join(cwd, "note.txt"), "utf8")).toBe("tide 🌊\n");
  expect(first.at(-1)).toMatchObject({ result: "It is written.", usage: { input_tokens: 200, output_tokens: 14 } });
  expect((await ask("Are you there?")).at(-1)).toMatchObject({ is_error: false, result: "Still here." });

  expect(model.requests).toMatchObject([
    { path: "/v1/messages", prompts: ["Write a note"], step: 0, toolResults: [] },
    {
      prompt: "Write a note",
      step: 1,
      toolResults: [
        { id: "toolu_write", content: "tide 🌊", isError: false },
        { content: expect.stringContaining("3"), isError: true },
      ],
    },
    { prompts: ["Write a note", "Are you there?"], prompt: "Are you there?", step: 0, toolResults: [] },
  ]);
});

test("Claude Code reports a script that ran out, and can go on afterwards", async () => {
  const script: string[] = [];
  const { model, ask } = await claudeCode(script);
  await expect(ask("First")).rejects.toThrow(/ran out of replies/);

  script.push("Back again.");
  expect((await ask("Second")).at(-1)).toMatchObject({ result: "Back again." });
  expect(model.requests.at(-1)).toMatchObject({ prompts: ["First", "Second"], prompt: "Second", step: 0 });
});
