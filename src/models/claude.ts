import { TidemarkError } from "../errors.js";

export const DEFAULT_CLAUDE_MODEL = "claude-sonnet-5-5";

export interface ClaudeModel {
  /** The default is `claude-sonnet-5-5`. */
  id?: string;
  /** The default is the server's `ANTHROPIC_API_KEY`. */
  apiKey?: string;
  /** The default is the server's `ANTHROPIC_BASE_URL`, or else Anthropic's API. */
  baseUrl?: string;
  /** How often a failed request is tried again. The default is 4. */
  maxRetries?: number;
}

/** The model setting of a Claude agent: `claude()`, `claude("claude-opus-5")` or `claude({ id, baseUrl })`. */
export function claude(model: string | ClaudeModel = {}): ClaudeModel {
  return typeof model === "string" ? { id: model } : model;
}

export interface ModelEndpoint {
  baseUrl: URL;
  apiKey: string;
}

/** Fills in from the environment what the setting leaves out. */
export function claudeEndpoint(model: ClaudeModel, env: NodeJS.ProcessEnv): ModelEndpoint {
  const refuse = (message: string): TidemarkError => new TidemarkError("ModelNotConfigured", "failed", message);
  const apiKey = (model.apiKey || env.ANTHROPIC_API_KEY)?.trim();
  if (!apiKey) throw refuse("This agent needs a model key. Set ANTHROPIC_API_KEY for the server, and restart it.");
  if (!/^[!-~]+$/.test(apiKey)) throw refuse("ANTHROPIC_API_KEY holds a space or another character that no key has.");
  const baseUrl = model.baseUrl || env.ANTHROPIC_BASE_URL || "https://api.anthropic.com";
  if (!URL.canParse(baseUrl) || !/^https?:/.test(baseUrl)) throw refuse("ANTHROPIC_BASE_URL is not an http(s) URL.");
  return { baseUrl: new URL(baseUrl), apiKey };
}
