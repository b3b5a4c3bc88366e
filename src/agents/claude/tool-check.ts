import type { Options, Query, SDKSystemMessage } from "@anthropic-ai/claude-agent-sdk";
import type { Turn } from "../coding/harness.js";
import { needsToolList, requireRemoved } from "../coding/tool-names.js";
import { CLAUDE_TOOLS, UNAVAILABLE_TOOLS } from "./settings.js";

function respell(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}

/** Holds the names in the agent's settings against the tools that Claude Code has started with. */
export async function checkTools(
  { approvals, conversation }: Turn,
  { tools: wanted, disallowedTools: disallowed = [] }: Options,
  { tools, mcp_servers }: SDKSystemMessage,
  claude: Query,
): Promise<void> {
  const servers = mcp_servers.map(({ name }) => respell(name));
  const statuses = disallowed.some(needsToolList) ? await claude.mcpServerStatus() : [];
  const served = statuses.flatMap((server) =>
    (server.tools ?? []).map(({ name }) => respell(`mcp__${server.name}__${name}`)),
  );
  const removed = [...CLAUDE_TOOLS, ...UNAVAILABLE_TOOLS, ...served].filter((name) => !tools.includes(name));
  requireRemoved(disallowed, { servers, tools }, removed);
  const notices = approvals.learnTools({ servers, tools: [...new Set([...tools, ...removed])] });
  for (const name of Array.isArray(wanted) ? wanted : []) {
    // Claude Code lists the subagent tool under its old name.
    if (tools.includes(name === "Agent" ? "Task" : name) || tools.includes(name) || disallowed.includes(name)) continue;
    notices.push(`tools: Claude Code does not offer ${name} here, so the agent works without it.`);
  }
  for (const notice of notices) await conversation.notice(notice);
}
