export const DEFAULT_CLAUDE_MODEL = "claude-sonnet-5-5";
export const DEFAULT_RETRIES = 4;
export const CLAUDE_PROVIDERS = ["anthropic", "bedrock", "vertex", "foundry"] as const;

export type ClaudeProvider = (typeof CLAUDE_PROVIDERS)[number];

export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export interface ClaudeModel {
  /** The default is `anthropic`. */
  provider?: ClaudeProvider;
  /** Anthropic's name for the model, or the provider's own. The default is `claude-sonnet-5-5`. */
  id?: string;
  /** The default is the server's `ANTHROPIC_API_KEY`, `AWS_BEARER_TOKEN_BEDROCK` or `ANTHROPIC_FOUNDRY_API_KEY`. */
  apiKey?: string;
  /** The default is the server's `ANTHROPIC_BASE_URL` or `ANTHROPIC_<PROVIDER>_BASE_URL`, or else the provider's API. */
  baseUrl?: string;
  /** For Bedrock and Vertex. The defaults are `AWS_REGION` or `us-east-1`, and `CLOUD_ML_REGION` or `global`. */
  region?: string;
  /** For Bedrock. The default is the AWS SDK's own search for credentials. */
  credentials?: AwsCredentials | (() => Promise<AwsCredentials>);
  /** For Vertex. The default is `ANTHROPIC_VERTEX_PROJECT_ID` or `GOOGLE_CLOUD_PROJECT`. */
  projectId?: string;
  /** For Foundry. The default is `ANTHROPIC_FOUNDRY_RESOURCE`. */
  resource?: string;
  /** For Vertex, in place of Google's default credentials, and for Foundry, an Entra token in place of a key. */
  accessToken?: string | (() => string | Promise<string>);
  /** Like `topP` and `topK`, it is left out, with a warning, for a model that rejects it. */
  temperature?: number;
  topP?: number;
  topK?: number;
  /** How often a failed request is tried again. The default is 4. */
  maxRetries?: number;
}

/** A model setting: `claude()`, `claude("claude-opus-5")` or `claude({ provider: "bedrock", region })`. */
export function claude(model: string | ClaudeModel = {}): ClaudeModel {
  return typeof model === "string" ? { id: model } : model;
}
