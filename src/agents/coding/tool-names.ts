// An MCP server's tools are known only once it runs, so that is when the names in an agent's settings are checked.
import { nearest } from "../../platform/config/suggestions.js";
import { TidemarkError } from "../../platform/errors.js";
import { matchesName } from "./approvals/policy.js";

const MAX_SUGGESTED = 100;

/** What a harness has, spelled as its calls are. */
export interface ToolList {
  servers: readonly string[];
  tools: readonly string[];
}

export function isMcpName(name: string): boolean {
  return /^mcp__/i.test(name);
}

/** The others are names of the harness's own tools, which the configuration has checked. */
export function needsToolList(pattern: string): boolean {
  return isMcpName(pattern) || (pattern.includes("*") && pattern !== "*");
}

function matching(pattern: string, tools: readonly string[]): string[] {
  return tools.filter((tool) => matchesName(pattern, tool));
}

/** Every tool that a misspelt pattern may have been meant for. */
function scopeOf(pattern: string, servers: readonly string[]): string {
  const scopes = servers.map((server) => `mcp__${server}__*`);
  return scopes.find((scope) => matchesName(scope, pattern)) ?? (isMcpName(pattern) ? "mcp__*" : "*");
}

function advice(tools: readonly string[]): string {
  return `Correct it to one of: ${tools.slice(0, MAX_SUGGESTED).join(", ")}.`;
}

/** A pattern of `requireApproval` that matches no tool guards all that it may have been meant for. */
export function widenGuards(
  patterns: readonly string[],
  { servers, tools }: ToolList,
): { patterns: string[]; notices: string[] } {
  const notices: string[] = [];
  const widened = patterns.map((pattern) => {
    if (!needsToolList(pattern) || matching(pattern, tools).length > 0) return pattern;
    const scope = scopeOf(pattern, servers);
    const candidates = matching(scope, tools);
    if (candidates.length > 0) {
      notices.push(
        `requireApproval: "${pattern}" matches no tool, so "${scope}" needs approval. ${advice(candidates)}`,
      );
    }
    return scope;
  });
  return { patterns: widened, notices };
}

/** Throws if a name in `disallowedTools` took nothing away, while a tool that it may have been meant for is left. */
export function requireRemoved(
  patterns: readonly string[],
  { servers, tools }: ToolList,
  removed: readonly string[],
): void {
  for (const given of patterns.filter(needsToolList)) {
    const pattern = /^mcp__.*__|\*/i.test(given) ? given : `${given}__*`;
    if (matching(pattern, removed).length > 0) continue;
    const [, named = ""] = /^mcp__(.*?)(__|\*)/i.exec(pattern) ?? [];
    // One list may serve several agents, so a server that resembles none of this one's is not a mistake.
    const server = servers.includes(named) ? named : named && servers.length > 0 && nearest(named, servers);
    if (named && !server) continue;
    const left = matching(server ? `mcp__${server}__*` : scopeOf(pattern, []), tools);
    if (left.length === 0) continue;
    const message = `disallowedTools: "${given}" takes no tool away, so the run was stopped before any call. ${advice(left)}`;
    throw new TidemarkError("UnknownTool", "failed", message);
  }
}
