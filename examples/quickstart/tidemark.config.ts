// The configuration that `npm start` serves.
import { claude, claudeAgent, commandAgent, defineConfig } from "tidemark";
import { startScriptedModel } from "tidemark/testing";
import { manage, release, takeNotes } from "./scripts.js";

async function scripted(script: typeof takeNotes): Promise<ReturnType<typeof claude>> {
  return claude({ baseUrl: (await startScriptedModel(script)).url, apiKey: "scripted" });
}

// Only `claude` uses a real model, and only when you send it a message.
export default defineConfig({
  agents: {
    demo: claudeAgent({
      description: "the real Claude Code binary with a scripted model, so it needs no key. Say anything",
      model: await scripted(takeNotes),
    }),
    shell: commandAgent({
      description: "runs each message as a shell script in a sandbox. Try: date > today.txt",
      command: ["sh"],
    }),
    careful: claudeAgent({
      description: "like demo, but waits for your approval before it runs a command",
      model: await scripted(release),
      requireApproval: ["Bash"],
    }),
    claude: claudeAgent({ description: "Claude Code in a sandbox, with a real model and your Anthropic key" }),
  },
  graphs: {
    refunds: {
      path: "./refunds.ts:graph",
      description: "a LangGraph graph that asks you about large refunds. Try: refund 250",
    },
  },
  company: {
    model: await scripted(manage),
    products: [
      {
        id: "handbook",
        name: "Team handbook",
        purpose: "Notes that answer the team's questions. Run its routine to have a task proposed.",
        executor: "demo",
        routines: [
          {
            name: "nightly review",
            executor: "product-manager-internal",
            instructions: "Propose what is most worth doing next, and update the status note.",
            cron: "0 2 * * *",
          },
        ],
      },
    ],
  },
});
