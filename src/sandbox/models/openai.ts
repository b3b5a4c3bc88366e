import { TidemarkError } from "../../platform/errors.js";
import type { OpenAIModel } from "./settings.js";

export const DEFAULT_OPENAI_MODEL = "gpt-6.3-astra";

export interface OpenAIEndpoint {
  model: string;
  /** Where a request for a reply goes. */
  url: URL;
  apiKey: string;
}

/** Fills in from the environment what the setting leaves out. */
export function openAIEndpoint(model: OpenAIModel, env: NodeJS.ProcessEnv): OpenAIEndpoint {
  const refuse = (message: string): TidemarkError => new TidemarkError("ModelNotConfigured", "failed", message);
  const apiKey = (model.apiKey || env.OPENAI_API_KEY)?.trim();
  if (!apiKey) throw refuse("This agent needs a model key. Set OPENAI_API_KEY for the server, and restart it.");
  if (!/^[!-~]+$/.test(apiKey)) throw refuse("OPENAI_API_KEY holds a space or another character that no key has.");
  const baseUrl = model.baseUrl || env.OPENAI_BASE_URL || "https://api.openai.com";
  if (!URL.canParse(baseUrl) || !/^https?:/.test(baseUrl)) throw refuse("OPENAI_BASE_URL is not an http(s) URL.");
  const url = new URL(baseUrl);
  if (url.username || url.password) throw refuse("OPENAI_BASE_URL holds a password. Put the key in OPENAI_API_KEY.");
  url.pathname = `${url.pathname.replace(/\/+$/, "") || "/v1"}/responses`;
  return { model: model.id ?? DEFAULT_OPENAI_MODEL, url, apiKey };
}

/** For `doctor`. It sends no request. */
export function describeOpenAI(model: OpenAIModel, env: NodeJS.ProcessEnv): string {
  return `has a key, not tried, for ${openAIEndpoint(model, env).url.origin}`;
}
