import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { ConfigurationError, messageOf } from "../errors.js";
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
const MAX_JSON_BYTES = 1024 * 1024;

/** Reads text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark. */
function decode(bytes: Buffer, path: string): string {
  const littleEndian = (bytes[0] === 0xff && bytes[1] === 0xfe) || bytes[1] === 0;
  const bigEndian = (bytes[0] === 0xfe && bytes[1] === 0xff) || bytes[0] === 0;
  try {
    return new TextDecoder(bigEndian ? "utf-16be" : littleEndian ? "utf-16le" : "utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new ConfigurationError(`${path} is neither UTF-8 nor UTF-16. Save it as UTF-8.`);
  }
}

function repeatedKey({ type, children = [] }: Node): Node | undefined {
  const keys = type === "object" ? children.map((property) => property.children?.[0]) : [];
  const seen = new Set<unknown>();
  return keys.find((key) => seen.size === seen.add(key?.value).size) ?? children.map(repeatedKey).find(Boolean);
}

/** JSON, with comments and trailing commas allowed. */
async function readJson(path: string): Promise<unknown> {
  const bytes = await readFile(path).catch((error) => {
    throw new ConfigurationError(`Cannot read ${path}: ${messageOf(error)}`);
  });
  if (bytes.length > MAX_JSON_BYTES) throw new ConfigurationError(`${path} is over the limit of 1 MiB.`);
  const text = decode(bytes, path);
  const refuse = (offset: number, problem: string): ConfigurationError => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    return new ConfigurationError(
      `${path}, line ${lines.length}, column ${(lines.at(-1) ?? "").length + 1}: ${problem}.`,
    );
  };
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  const [error] = errors;
  if (error || !tree) {
    const problem = error
      ? printParseErrorCode(error.error)
          .replace(/\B[A-Z]/g, " $&")
          .toLowerCase()
      : "it is empty";
    throw refuse(error?.offset ?? 0, `this is not JSON: ${problem}`);
  }
  const repeated = repeatedKey(tree);
  if (repeated) throw refuse(repeated.offset, `"${repeated.value}" is given twice`);
  return getNodeValue(tree);
}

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
  const config = /\.[cm]?[jt]s$/.test(path) ? (await importUserModule(path)).default : await readJson(path);
  if (config === undefined) throw new ConfigurationError(`${path} must end with: export default defineConfig({ ... })`);
  parseConfig(config as TidemarkConfig, path);
  return { config: config as TidemarkConfig, path, directory: dirname(path) };
}
