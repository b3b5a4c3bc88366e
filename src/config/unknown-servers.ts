// Finds the tool names that are about an MCP server which their agent lacks. They are warned of and not refused,
// since one list may serve several agents.
import type { AgentSettings, Settings } from "./schema.js";
import { nearest } from "./suggestions.js";

const EFFECTS = { requireApproval: "guards nothing", disallowedTools: "takes nothing away" };

function couldMatch(pattern: string, server: string): boolean {
  const prefix = `mcp__${server}__`;
  const [start = ""] = pattern.split("*");
  return `${start}__`.startsWith(prefix) || (pattern.includes("*") && prefix.startsWith(start));
}

export function unknownServerWarnings(name: string, agent: AgentSettings, store: Settings["store"]): string[] {
  if (agent.type === "command") return [];
  const { memory = store } = agent;
  const servers = [...Object.keys(agent.mcpServers), ...(memory ? ["memory"] : [])];
  const respell = (text: string): string => (agent.type === "codex" ? text.replaceAll("-", "_") : text).toLowerCase();
  return (["requireApproval", "disallowedTools"] as const).flatMap((setting) => {
    const patterns = agent[setting];
    return (Array.isArray(patterns) ? patterns : []).flatMap((pattern) => {
      const [, given] = /^mcp__(.*?)(__|\*|$)/i.exec(pattern) ?? [];
      if (given === undefined || servers.some((server) => couldMatch(respell(pattern), respell(server)))) return [];
      const meant = servers.length > 0 ? nearest(given, servers) : undefined;
      // A trusted repository may bring servers of its own.
      if (agent.trustRepository && !meant) return [];
      const advice = meant ? `Did you mean "${meant}"?` : `It has ${servers.join(", ") || "none"}.`;
      const problem = `"${pattern}" ${EFFECTS[setting]}, since the agent has no MCP server "${given}"`;
      return `agents.${name}.${setting}: ${problem}. ${advice}`;
    });
  });
}
