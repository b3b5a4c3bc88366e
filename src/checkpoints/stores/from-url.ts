import { fileURLToPath } from "node:url";
import type pg from "pg";
import { ConfigurationError } from "../../errors.js";
import { FileCheckpointStore } from "./file.js";
import type { CheckpointStore } from "./store.js";

export interface StoreFromUrlOptions {
  /** Used by a `postgres://` store in place of connections of its own. It must reach the URL's database. */
  pool?: pg.Pool;
}

/** Builds the store that a URL names, without connecting to it. Errors never repeat the URL: it may hold a password. */
export function storeFromUrl(url: string, _options: StoreFromUrlOptions = {}): CheckpointStore {
  if (!url.startsWith("file:///")) throw new ConfigurationError("The checkpoint store must be file:///folder.");
  return new FileCheckpointStore({ directory: fileURLToPath(url) });
}
