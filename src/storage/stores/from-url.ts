import { fileURLToPath } from "node:url";
import type pg from "pg";
import { ConfigurationError } from "../../platform/errors.js";
import type { CheckpointStore } from "./checkpoint-store.js";
import { FileCheckpointStore } from "./file.js";
import { PostgresCheckpointStore } from "./postgres.js";
import { S3CheckpointStore } from "./s3.js";

interface StoreFromUrlOptions {
  /** Used by a `postgres://` store in place of connections of its own. It must reach the URL's database. */
  pool?: pg.Pool;
}

const S3_PARAMETERS = ["endpoint", "region", "forcePathStyle"];

/** Builds the store that a URL names, without connecting to it. Errors never repeat the URL: it may hold a password. */
export function storeFromUrl(url: string, { pool }: StoreFromUrlOptions = {}): CheckpointStore {
  switch (/^(\w+):\/\//.exec(url)?.[1]?.toLowerCase()) {
    case "file":
      return fileStore(url);
    case "postgres":
    case "postgresql":
      return new PostgresCheckpointStore(pool ? { pool } : { url });
    case "s3":
      return s3Store(url);
    default:
      throw new ConfigurationError(
        "The checkpoint store must be a URL: file:///folder, postgres://user:password@host/database or s3://bucket/prefix.",
      );
  }
}

function fileStore(url: string): CheckpointStore {
  const directory = /[?#]/.test(url) ? undefined : unlessInvalid(() => fileURLToPath(url));
  if (directory === undefined || directory === "/") {
    throw new ConfigurationError(
      "A file checkpoint store is file:// and then a folder's absolute path, as in file:///var/lib/checkpoints. " +
        "Percent-encode any of % ? # in the path.",
    );
  }
  return new FileCheckpointStore({ directory });
}

function s3Store(text: string): CheckpointStore {
  if (/^[^?]*@/.test(text)) {
    throw new ConfigurationError(
      "An s3:// URL cannot hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a profile or a role.",
    );
  }
  const url = unlessInvalid(() => new URL(text));
  const prefix = unlessInvalid(() => decodeURIComponent(url?.pathname ?? ""));
  if (!url || prefix === undefined || url.port || url.hash) {
    throw new ConfigurationError(
      "An S3 checkpoint store looks like s3://bucket/prefix. Name a compatible service with ?endpoint=https://host:port.",
    );
  }
  const unknown = [...url.searchParams.keys()].find((name) => !S3_PARAMETERS.includes(name));
  if (unknown !== undefined) {
    const which = /^[a-z_-]{1,20}$/i.test(unknown) ? ` "${unknown}"` : "";
    throw new ConfigurationError(
      `The s3:// URL has an unknown parameter${which}. It takes ${S3_PARAMETERS.join(", ")}.`,
    );
  }
  const [endpoint, region, pathStyle] = S3_PARAMETERS.map((name) => url.searchParams.get(name) || undefined);
  if (pathStyle !== undefined && pathStyle !== "true" && pathStyle !== "false") {
    throw new ConfigurationError("In the s3:// URL, forcePathStyle must be true or false.");
  }
  const forcePathStyle = pathStyle === undefined ? undefined : pathStyle === "true";
  return new S3CheckpointStore({ bucket: url.hostname, prefix, endpoint, region, forcePathStyle });
}

/** Drops the parser's error, which carries its input. */
function unlessInvalid<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
