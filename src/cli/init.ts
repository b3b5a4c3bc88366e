import { appendFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Command } from "commander";
import { ConfigurationError, messageOf } from "../platform/errors.js";

const CONFIG = `import { claude, claudeAgent, commandAgent, defineConfig } from "tidemark";

export default defineConfig({
  agents: {
    // Claude Code in a sandbox. The server needs ANTHROPIC_API_KEY.
    claude: claudeAgent({ model: claude("claude-sonnet-5-5") }),
    // Runs each message as a shell script in the same kind of sandbox. It needs no key.
    shell: commandAgent({ command: ["sh"] }),
  },
});
`;

const NEXT = `
Next:

  npm install @anthropic-ai/claude-agent-sdk
  npx tidemark doctor
  npx tidemark serve`;

async function init(directory: string): Promise<void> {
  const { findConfig } = await import("../app/config/load.js");
  const existing = findConfig(directory);
  if (existing) throw new ConfigurationError(`${existing} already exists, and was left as it is.`);
  const file = join(directory, "tidemark.config.ts");
  const ignoreFile = join(directory, ".gitignore");
  try {
    await mkdir(directory, { recursive: true });
    await writeFile(file, CONFIG, { flag: "wx" });
    const ignored = await readFile(ignoreFile, "utf8").catch(() => "");
    if (!/^\/?\.tidemark\/?\s*$/m.test(ignored))
      await appendFile(ignoreFile, `${/[^\n]$/.test(ignored) ? "\n" : ""}.tidemark/\n`);
  } catch (error) {
    throw new ConfigurationError(`Cannot write to ${directory}: ${messageOf(error)}`);
  }
  console.log(`Wrote ${file}, and ${ignoreFile} ignores the data folder.\n${NEXT}`);
}

export function initCommand(program: Command): void {
  program
    .command("init")
    .description("write a starting configuration")
    .argument("[folder]", "where to write it", ".")
    .action(init);
}
