import { ConfigurationError } from "../../platform/errors.js";
import { checkSetting, MAX_TIMEOUT_MS } from "./contract.js";

export interface S3Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export interface S3CheckpointStoreOptions {
  /** It must exist. */
  bucket: string;
  /** A folder in the bucket that belongs to this store alone. */
  prefix?: string;
  /** From the AWS configuration by default, and otherwise `us-east-1` for a custom endpoint. */
  region?: string;
  /** A compatible service's URL. `AWS_ENDPOINT_URL_S3` or `AWS_ENDPOINT_URL` by default. */
  endpoint?: string;
  /** Puts the bucket in the path and not the host name. On by default for a custom endpoint. */
  forcePathStyle?: boolean;
  /** The standard AWS credential chain by default. */
  credentials?: S3Credentials | (() => Promise<S3Credentials>);
  /** How long a connection may stay silent, 15 seconds by default. One attempt may take 20 times that in all. */
  timeoutMs?: number;
}

export interface S3Settings extends S3CheckpointStoreOptions {
  /** Empty, or ending with a slash. */
  prefix: string;
  timeoutMs: number;
  location: string;
}

/** With the longest key this stays within S3's 1,024 bytes. */
const MAX_PREFIX_BYTES = 500;

/** Checks the options and fills in the defaults. Errors do not repeat values, as a misplaced one may be a secret. */
export function toS3Settings(options: S3CheckpointStoreOptions, env: NodeJS.ProcessEnv = process.env): S3Settings {
  if (typeof options?.bucket !== "string" || !/^[a-z0-9][\w.-]{1,254}$/i.test(options.bucket)) {
    throw new ConfigurationError("The S3 checkpoint store needs a bucket name of letters, digits, dots and hyphens.");
  }
  const folder = (options.prefix ?? "").replace(/^\/+|\/+$/g, "");
  const unsafe = folder.split("/").some((segment) => /^\.{0,2}$|[\p{Cc}\p{Cs}]/u.test(segment));
  if (folder !== "" && (unsafe || Buffer.byteLength(folder) > MAX_PREFIX_BYTES)) {
    throw new ConfigurationError(
      `The S3 prefix must have at most ${MAX_PREFIX_BYTES} bytes, no control character, and no empty, "." or ".." segment.`,
    );
  }
  const endpoint = options.endpoint ?? endpointFrom(env);
  const url = endpoint !== undefined && URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (endpoint !== undefined && (!url || !/^https?:$/.test(url.protocol) || /[@?#]/.test(endpoint))) {
    throw new ConfigurationError("The S3 endpoint must look like https://host:port, with no credentials or query.");
  }
  if (options.region !== undefined && !/^[\w-]{1,63}$/.test(options.region)) {
    throw new ConfigurationError("The S3 region must be a name such as eu-west-1.");
  }
  const fallbackRegion = url ? "us-east-1" : undefined;
  return {
    ...options,
    prefix: folder && `${folder}/`,
    endpoint,
    region: options.region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION || fallbackRegion),
    forcePathStyle: options.forcePathStyle ?? url !== undefined,
    timeoutMs: checkSetting("timeoutMs", options.timeoutMs ?? 15_000, MAX_TIMEOUT_MS),
    location: `s3://${options.bucket}/${folder}${url ? ` at ${url.origin}` : ""}`,
  };
}

function endpointFrom(env: NodeJS.ProcessEnv): string | undefined {
  if (env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS === "true") return undefined;
  return env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
}
