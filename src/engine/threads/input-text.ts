// What a search of threads by text looks through.
import { escapeText } from "../../platform/db/lossless.js";
import { isJsonObject } from "../../platform/json.js";

const MAX_CHARACTERS = 500;
/** A condition for the rows of `input_texts` that may hold only the beginning of their input. It has an index. */
export const IS_CUT: string = `octet_length(input_text) >= ${MAX_CHARACTERS}`;
/** Fewer would match ids by chance. */
const MIN_ID_CHARACTERS = 7;
/** The parts of a message that its author did not write, and the contents of attachments. */
const NOT_TEXT = new Set(["id", "role", "type", "data", "source", "image_url", "mime_type", "mimeType"]);

function* strings(value: unknown): Generator<string> {
  if (typeof value === "string") yield value;
  else if (Array.isArray(value)) for (const item of value) yield* strings(item);
  else if (isJsonObject(value)) {
    for (const [key, item] of Object.entries(value)) if (!NOT_TEXT.has(key)) yield* strings(item);
  }
}

/** Case is folded here, because what PostgreSQL folds depends on its locale. */
export function foldText(text: string): string {
  return escapeText(text.toLowerCase());
}

export function inputText(input: unknown): string {
  let text = "";
  for (const piece of strings(input)) {
    text += `${piece.slice(0, MAX_CHARACTERS)}\n`;
    if (text.length >= MAX_CHARACTERS) break;
  }
  return foldText(text.slice(0, MAX_CHARACTERS));
}

export function inputMentions(input: unknown, foldedPhrase: string): boolean {
  return foldText([...strings(input)].join("\n")).includes(foldedPhrase);
}

/** A condition on `tidemark.threads`, given the placeholder of a folded phrase. */
export function mentions(phrase: string): string {
  return `((length(${phrase}::text) >= ${MIN_ID_CHARACTERS} AND strpos(thread_id::text, ${phrase}) > 0)
    OR strpos(lower(metadata ->> 'title'), ${phrase}) > 0 OR EXISTS (
    SELECT FROM tidemark.runs JOIN tidemark.input_texts USING (run_id)
    WHERE runs.thread_id = threads.thread_id AND strpos(input_text, ${phrase}) > 0))`;
}
