// These stand in for a model, so that everything can be tried with no key. The agents and their tools are real.
import type { ScriptedReply, ScriptedRequest } from "tidemark/testing";

const chunkDelayMs = 20;

/** Adds each message to a file with Claude Code's own Bash tool, and reads the file back. */
export function takeNotes({ prompt, prompts, step, toolResults }: ScriptedRequest): ScriptedReply {
  if (step === 0) {
    const command = `printf '%s\\n' '- ${prompt.replaceAll("'", "'\\''")}' >> NOTES.md && cat NOTES.md`;
    const text = "[Scripted model] I'll add your message to NOTES.md.";
    return { text, toolCalls: [{ name: "Bash", input: { command } }], chunkDelayMs };
  }
  const text = `[Scripted model] That was message ${prompts.length} of this conversation. NOTES.md now reads:`;
  return { text: `${text}\n\n${toolResults[0]?.content}`, chunkDelayMs };
}

/** Writes a release script, and then wants to run it. */
export function release({ prompts, step, toolResults }: ScriptedRequest): ScriptedReply {
  const version = `1.${prompts.length}.0`;
  const file = `release-${version}.sh`;
  if (step === 0) {
    const content = `#!/bin/sh\nset -eu\n\n# Records the release.\necho "${version}" > VERSION\necho "Released $(cat VERSION)"\n`;
    return {
      reasoning: "Writing the script is harmless. Running it is what a person should see first.",
      text: `[Scripted model] Whatever you ask, I release version **${version}**. First, a script for it.`,
      toolCalls: [{ name: "Write", input: { file_path: `/workspace/${file}`, content } }],
      chunkDelayMs,
    };
  }
  if (step === 1) {
    const toolCalls = [{ name: "Bash", input: { command: `sh ${file}` } }];
    return { text: "Now I'll run it, which needs your approval.", toolCalls, chunkDelayMs };
  }
  const { isError, content = "" } = toolResults.at(-1) ?? {};
  const outcome = isError ? "Nothing was released" : "It ran";
  return { text: `${outcome}:\n\n\`\`\`\n${content}\n\`\`\`\n\nThe **Checkpoints** tab has the files.`, chunkDelayMs };
}

/** The Product Manager proposes a task and writes the status note. The OS Manager reads the queue. */
export function manage({ body, step, toolResults }: ScriptedRequest): ScriptedReply {
  if (JSON.stringify(body.system).includes("You are the OS Manager")) {
    if (step === 0) return { toolCalls: [{ name: "read_operations", input: {} }] };
    const { queue, runs } = JSON.parse(toolResults[0]?.content ?? "{}");
    const figures = `| Running | Waiting | Succeeded | Failed |\n|-|-|-|-|\n| ${queue.running} | ${queue.waiting} | ${runs.success} | ${runs.error} |`;
    return { text: `[Scripted model] Whatever you ask, I report on the last day's runs.\n\n${figures}`, chunkDelayMs };
  }
  const product_id = "handbook";
  if (step === 0) return { toolCalls: [{ name: "list_tasks", input: { product_id } }] };
  if (step === 1) {
    const task = { title: "Note that releases go out on Tuesdays", description: "People keep asking when we release." };
    const status_note = "[Scripted model] I proposed a task. Open it on the board, accept it, and review its patch.";
    return {
      toolCalls: [
        { name: "propose_task", input: { product_id, ...task } },
        { name: "set_status_note", input: { product_id, status_note } },
      ],
    };
  }
  const text = "[Scripted model] Whatever you ask, I propose one task for the handbook. It is under **Products**.";
  return { text, chunkDelayMs };
}
