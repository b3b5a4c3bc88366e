// A user's project. Its model runs each message with Claude Code's Bash tool, and answers with the output.
import { claude, claudeAgent, defineConfig } from "tidemark";
import { startScriptedModel } from "tidemark/testing";

const model = await startScriptedModel(({ prompt, prompts, step, toolResults }) =>
  step === 0
    ? { toolCalls: [{ name: "Bash", input: { command: prompt } }] }
    : `Turn ${prompts.length}: ${toolResults[0]?.content}`,
);

export default defineConfig({
  agents: {
    coder: claudeAgent({ model: claude({ baseUrl: model.url, apiKey: "made-up" }), sandbox: { type: "bubblewrap" } }),
  },
});
