import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigurationError, messageOf } from "../errors.js";

/** Imports a user's TypeScript or JavaScript file. In it, `tidemark` is the running copy, installed there or not. */
export async function importUserModule(path: string): Promise<Record<string, unknown>> {
  const { createJiti } = await import("jiti");
  const built = (file: string): string => fileURLToPath(new URL(`../../dist/${file}`, import.meta.url));
  const jiti = createJiti(import.meta.url, {
    alias: {
      "tidemark/testing": built("testing/index.js"),
      "tidemark/langgraph": built("langgraph.js"),
      tidemark: built("index.js"),
    },
    fsCache: false,
    interopDefault: false,
  });
  try {
    return await jiti.import<Record<string, unknown>>(path);
  } catch (error) {
    throw new ConfigurationError(`Cannot load ${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** Imports what `"./file.ts:export"` names. Without a name it is the default export. */
export async function importUserExport(reference: string, directory: string): Promise<unknown> {
  const [, file = reference, name = "default"] = /^(.*):([\w$]+)$/.exec(reference) ?? [];
  return (await importUserModule(resolve(directory, file)))[name];
}
