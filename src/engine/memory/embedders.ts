// The forms that `store.index.embed` may take.
import { createRequire } from "node:module";
import { join } from "node:path";
import { importUserModule, resolveExport } from "../../platform/config/modules.js";
import { suggest } from "../../platform/config/suggestions.js";
import { ConfigurationError, messageOf } from "../../platform/errors.js";
import { fetchModel } from "../../sandbox/models/fetch-model.js";
import type { EmbeddingsLike, EmbedFunction } from "./settings.js";

interface EmbedderSurroundings {
  directory: string;
  env: NodeJS.ProcessEnv;
}

export const EMBEDDING_TIMEOUT_MS = 60_000;

const PROVIDER_AND_MODEL = /^(\w{2,}):(.+)$/;

/** LangChain's package and class for each provider that is not built in. */
const PACKAGES: Record<string, [string, string]> = {
  azure_openai: ["@langchain/openai", "AzureOpenAIEmbeddings"],
  bedrock: ["@langchain/aws", "BedrockEmbeddings"],
  cohere: ["@langchain/cohere", "CohereEmbeddings"],
  google_genai: ["@langchain/google-genai", "GoogleGenerativeAIEmbeddings"],
  google_vertexai: ["@langchain/google-vertexai", "VertexAIEmbeddings"],
  mistralai: ["@langchain/mistralai", "MistralAIEmbeddings"],
  ollama: ["@langchain/ollama", "OllamaEmbeddings"],
};

function refuse(message: string): ConfigurationError {
  return new ConfigurationError(`store.index.embed: ${message}`);
}

function openAi(model: string, dims: number, env: NodeJS.ProcessEnv): EmbedFunction {
  return async (input) => {
    const key = env.OPENAI_API_KEY?.trim() ?? "";
    if (!/^[!-~]+$/.test(key)) throw new Error("It needs a key. Set OPENAI_API_KEY for the server, and restart it.");
    const base = env.OPENAI_BASE_URL || "https://api.openai.com/v1";
    const response = await fetchModel(`${base.replace(/\/$/, "")}/embeddings`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
      // Older models refuse to be told their size.
      body: JSON.stringify({ model, input, dimensions: model.startsWith("text-embedding-3") ? dims : undefined }),
      signal: AbortSignal.timeout(EMBEDDING_TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status}: ${(await response.text()).slice(0, 500)}`);
    const { data } = (await response.json()) as { data: { index: number; embedding: number[] }[] };
    return data.sort((a, b) => a.index - b.index).map(({ embedding }) => embedding);
  };
}

async function fromPackage(provider: string, model: string, directory: string): Promise<unknown> {
  const known = Object.hasOwn(PACKAGES, provider) && PACKAGES[provider];
  if (!known) throw refuse(`"${provider}" is no provider. ${suggest(provider, ["openai", ...Object.keys(PACKAGES)])}`);
  const [name, className] = known;
  let path: string;
  try {
    path = createRequire(join(directory, "package.json")).resolve(name);
  } catch {
    throw refuse(`${provider} needs the package ${name}. Install it with: npm install ${name}`);
  }
  const Embeddings = (await importUserModule(path))[className] as new (options: { model: string }) => unknown;
  try {
    return new Embeddings({ model });
  } catch (error) {
    throw refuse(`cannot set up ${provider}: ${messageOf(error)}`);
  }
}

async function resolve(reference: string, dims: number, { directory, env }: EmbedderSurroundings): Promise<unknown> {
  const [, provider, model = ""] = PROVIDER_AND_MODEL.exec(reference) ?? [];
  if (provider === undefined) return resolveExport(reference, directory);
  return provider === "openai" ? openAi(model, dims, env) : fromPackage(provider, model, directory);
}

/** A library's code is left out, so that an upgrade of it does not have every item embedded again. */
function nameOf(given: unknown, found: object): string {
  if (typeof given === "string" && PROVIDER_AND_MODEL.test(given)) return given;
  if (typeof found === "function") return String(found);
  const { model, modelName, embedDocuments } = found as Record<string, unknown>;
  return `${found.constructor?.name} ${model ?? modelName ?? embedDocuments}`;
}

export async function loadEmbedder(
  embed: string | EmbedFunction | EmbeddingsLike,
  dims: number,
  surroundings: EmbedderSurroundings,
): Promise<{ embedder: EmbeddingsLike; name: string }> {
  const found = typeof embed === "string" ? await resolve(embed, dims, surroundings) : embed;
  if (typeof found === "function") {
    const embedder: EmbeddingsLike = {
      embedDocuments: async (texts) => found(texts),
      embedQuery: async (text) => (await found([text]))?.[0],
    };
    return { embedder, name: nameOf(embed, found) };
  }
  const methods = (found ?? {}) as Partial<EmbeddingsLike>;
  if (methods.embedDocuments && methods.embedQuery)
    return { embedder: found as EmbeddingsLike, name: nameOf(embed, methods) };
  throw refuse(`${typeof embed === "string" ? embed : "this"} is neither a function nor an Embeddings object.`);
}
