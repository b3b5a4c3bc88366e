import { claude, claudeAgent, commandAgent, defineConfig } from "tidemark";
import { type ScriptedReply, type ScriptedRequest, startScriptedModel } from "tidemark/testing";

/** Stands in for a model: it adds each message to a file with Claude Code's own Bash tool, and reads the file back. */
function script({ prompt, prompts, step, toolResults }: ScriptedRequest): ScriptedReply {
  if (step === 0) {
    const command = `printf '%s\\n' '- ${prompt.replaceAll("'", "'\\''")}' >> NOTES.md && cat NOTES.md`;
    const text = "[Scripted model] I'll add your message to NOTES.md.";
    return { text, toolCalls: [{ name: "Bash", input: { command } }], chunkDelayMs: 20 };
  }
  const text = `[Scripted model] That was message ${prompts.length} of this conversation. NOTES.md now reads:`;
  return { text: `${text}\n\n${toolResults[0]?.content}`, chunkDelayMs: 20 };
}

const scripted = await startScriptedModel(script);

export default defineConfig({
  agents: {
    claude: claudeAgent({ description: "Claude Code in a sandbox" }),
    shell: commandAgent({ description: "runs each message as a shell script in a sandbox", command: ["sh"] }),
    demo: claudeAgent({
      description: "the real Claude Code binary with a scripted model, so it needs no key",
      model: claude({ baseUrl: scripted.url, apiKey: "scripted" }),
    }),
  },
});
