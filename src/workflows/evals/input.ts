import { readFile, stat } from "node:fs/promises";
import { basename, extname, resolve } from "node:path";
import { getMimeType } from "hono/utils/mime";
import { codeOf, messageOf } from "../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { CaseSettings } from "./schema.js";

/** As much as a coding run takes in all. */
const MAX_FILE_MEBIBYTES = 10;

/** A block that names a file, with the file's bytes in the form that both coding agents and LangChain's models read. */
async function embed(block: unknown, directory: string): Promise<unknown> {
  if (!isJsonObject(block) || typeof block.path !== "string") return block;
  const { path, mimeType, ...rest } = block;
  const file = resolve(directory, path.replaceAll("\\", "/"));
  try {
    if ((await stat(file)).size > MAX_FILE_MEBIBYTES * 1024 ** 2)
      throw new Error(`it is over ${MAX_FILE_MEBIBYTES} MiB`);
    const mime_type = mimeType ?? getMimeType(extname(file).toLowerCase()) ?? "application/octet-stream";
    return {
      source_type: "base64",
      mime_type: String(mime_type).split(";")[0],
      metadata: { filename: basename(file) },
      ...rest,
      data: await readFile(file, "base64"),
    };
  } catch (error) {
    throw new Error(
      `cannot attach ${file}: ${codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error)}.`,
    );
  }
}

async function toMessage(given: unknown, directory: string): Promise<unknown> {
  if (!isJsonObject(given)) return { role: "user", content: given };
  const message = "role" in given || "type" in given ? given : { role: "user", ...given };
  if (!Array.isArray(given.content)) return message;
  return { ...message, content: await Promise.all(given.content.map((block) => embed(block, directory))) };
}

/** A case's input as the API takes it. The paths of its images and files start from `directory`. */
export async function toRunInput(
  { input, sessionState }: CaseSettings,
  directory: string,
): Promise<JsonObject | undefined> {
  if (input === undefined) return undefined;
  const whole: JsonObject = isJsonObject(input) ? { ...input } : { messages: [input].flat() };
  if (Array.isArray(whole.messages)) {
    whole.messages = await Promise.all(whole.messages.map((message) => toMessage(message, directory)));
  }
  return sessionState ? { ...whole, session_state: sessionState } : whole;
}
