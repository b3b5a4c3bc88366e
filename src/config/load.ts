import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { ConfigurationError } from "../errors.js";
import { readJson } from "./data-files.js";
import { importUserModule } from "./modules.js";
import { parseConfig } from "./schema.js";
import type { TidemarkConfig } from "./types.js";

const NAMES = [
  "tidemark.config.ts",
  "tidemark.config.mts",
  "tidemark.config.js",
  "tidemark.config.mjs",
  "tidemark.json",
];

export function findConfig(directory: string): string | undefined {
  const found = NAMES.filter((name) => existsSync(resolve(directory, name)));
  if (found.length > 1) throw new ConfigurationError(`Found ${found.join(" and ")}. Choose one with --config.`);
  return found[0] && resolve(directory, found[0]);
}

export interface LoadedConfig {
  config: TidemarkConfig;
  path: string;
  /** Where the paths in it start from. */
  directory: string;
}

/** Loads and checks `file`, or the configuration in the current folder. */
export async function loadConfig(file?: string): Promise<LoadedConfig> {
  const path = file === undefined ? findConfig(".") : resolve(file);
  if (!path) {
    const message =
      "There is no tidemark.config.ts or tidemark.json here. Create one with `tidemark init`, or pass --config.";
    throw new ConfigurationError(message);
  }
  if (!existsSync(path)) throw new ConfigurationError(`There is no configuration file at ${path}.`);
  const config = /\.[cm]?[jt]s$/.test(path) ? (await importUserModule(path)).default : (await readJson(path)).value;
  if (config === undefined) throw new ConfigurationError(`${path} must end with: export default defineConfig({ ... })`);
  parseConfig(config as TidemarkConfig, path);
  return { config: config as TidemarkConfig, path, directory: dirname(path) };
}
