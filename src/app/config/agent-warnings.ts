// Settings that may be mistakes. They are not refused, since one configuration may serve several agents and hosts.

import type { AgentSettings } from "../../agents/settings.js";
import { nearest } from "../../platform/config/suggestions.js";
import { unsetVariables } from "../../sandbox/settings.js";
import type { Settings } from "./schema.js";

function effectOf(setting: string, hasServers: boolean, misspelt: boolean): string {
  if (setting === "requireApproval") return hasServers ? "makes every MCP call need approval" : "guards nothing";
  return misspelt ? "takes nothing away and fails the agent's runs" : "takes nothing away";
}

function couldMatch(pattern: string, server: string): boolean {
  const prefix = `mcp__${server}__`;
  const [start = ""] = pattern.split("*");
  return `${start}__`.startsWith(prefix) || (pattern.includes("*") && prefix.startsWith(start));
}

function unknownServers(name: string, agent: AgentSettings, store: Settings["store"]): string[] {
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
      const problem = `"${pattern}" ${effectOf(setting, servers.length > 0, meant !== undefined)}, since the agent has no MCP server "${given}"`;
      return `agents.${name}.${setting}: ${problem}. ${advice}`;
    });
  });
}

/** For start-up and `doctor`. */
export function agentWarnings(
  name: string,
  agent: AgentSettings,
  store: Settings["store"],
  env: NodeJS.ProcessEnv,
): string[] {
  const unset = unsetVariables(agent.sandbox, env).map((warning) => `agents.${name}.${warning}`);
  return [...unknownServers(name, agent, store), ...unset];
}
