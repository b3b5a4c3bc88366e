// Images and files in a message, in the shapes that LangChain, Anthropic's and OpenAI's clients give them.

import type { LimitSettings } from "../../../engine/limits/settings.js";
import { TidemarkError } from "../../../platform/errors.js";
import { formatBytes } from "../../../platform/format-bytes.js";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import { PATHS } from "../../../sandbox/guest/protocol.js";
import type { Sandbox } from "../../../sandbox/sandbox.js";
import { tryScript } from "../../../sandbox/scripts.js";

/** The Messages API takes 5 MiB of base64. */
const MAX_MODEL_IMAGE_BYTES = 3.75 * 1024 * 1024;
const MAX_NAME_BYTES = 120;

const IMAGE_SIGNATURES = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF....WEBP/s,
};

export type AttachmentLimits = Pick<LimitSettings, "attachments" | "attachmentBytes">;

export interface Attachment {
  /** Safe as one part of a path, and different from the run's other attachments'. */
  name: string;
  bytes: Buffer;
  /** Set for an image that a model can be shown, going by its bytes. */
  imageType: keyof typeof IMAGE_SIGNATURES | undefined;
}

function safeName(given: unknown, fallback: string, taken: readonly Attachment[]): string {
  const last = typeof given === "string" ? (given.split(/[/\\]/).at(-1) ?? "") : "";
  const cleaned = [
    ...last
      .slice(-MAX_NAME_BYTES)
      .normalize()
      .replace(/[^\p{L}\p{M}\p{N}._-]+/gu, "_"),
  ];
  while (Buffer.byteLength(cleaned.join("")) > MAX_NAME_BYTES) cleaned.shift();
  const base = cleaned.join("").replace(/^[._-]+/, "") || fallback;
  let name = base;
  for (let n = 2; taken.some((other) => other.name === name); n++) name = `${n}-${base}`;
  return name;
}

/** Reads a block that is not text, and adds it to `attachments`. `where` is its path in the request. */
export function addAttachment(
  block: JsonObject,
  where: string,
  attachments: Attachment[],
  limits: AttachmentLimits,
): Attachment {
  const invalid = (problem: string): TidemarkError =>
    new TidemarkError("InvalidInput", "invalid", `${where}: ${problem}`);
  if (!["image", "image_url", "file", "document", "text-plain"].includes(block.type as string)) {
    throw invalid('a block\'s type is "text", "image" or "file".');
  }
  const fields: JsonObject = Object.assign(
    {},
    ...[block.metadata, block.source, block.file, block.image_url, block].filter(isJsonObject),
  );
  const given = fields.data ?? fields.base64 ?? fields.file_data ?? fields.url ?? fields.image_url ?? fields.text;
  const plain =
    block.source_type === "text" ||
    block.type === "text-plain" ||
    (isJsonObject(block.source) && block.source.type === "text");
  if (typeof given !== "string" || (!plain && /^\w+:\/\//.test(given))) {
    throw invalid("give the content itself, as base64 in `data` or as a data: URL. The server fetches no address.");
  }
  const base64 = given
    .replace(/^data:[^,]*;base64,/, "")
    .replace(/\s+/g, "")
    .replace(/={1,2}$/, "");
  if (!plain && (/[^\w+/-]/.test(base64) || base64.length % 4 === 1)) throw invalid("its content is not base64.");
  const bytes = plain ? Buffer.from(given) : Buffer.from(base64, "base64");

  const start = bytes.toString("latin1", 0, 12);
  const types = Object.keys(IMAGE_SIGNATURES) as (keyof typeof IMAGE_SIGNATURES)[];
  const type = types.find((candidate) => IMAGE_SIGNATURES[candidate].test(start));
  const name = safeName(fields.filename ?? fields.name ?? fields.title, type?.replace("/", ".") ?? "file", attachments);
  const attachment = { name, bytes, imageType: bytes.length <= MAX_MODEL_IMAGE_BYTES ? type : undefined };
  if (attachments.push(attachment) > limits.attachments)
    throw invalid(`a run takes ${limits.attachments} attachments at most (limits.attachments).`);
  if (attachments.reduce((sum, each) => sum + each.bytes.length, 0) > limits.attachmentBytes) {
    const message = `${where}: a run's attachments are over the limit of ${formatBytes(limits.attachmentBytes)} in all (limits.attachmentBytes).`;
    throw new TidemarkError("AttachmentsTooLarge", "too-large", message);
  }
  return attachment;
}

/** Beside the repository, and not in it. */
export function attachmentPath(runId: string, { name }: Attachment): string {
  return `${PATHS.workspace}/attachments/${runId.slice(0, 8)}/${name}`;
}

export async function writeAttachment(sandbox: Sandbox, path: string, bytes: Buffer): Promise<void> {
  const problem = await tryScript(sandbox, 'mkdir -p "$(dirname "$1")" && cat > "$1"', [path], bytes);
  if (problem) throw new TidemarkError("AttachmentNotWritten", "failed", `Cannot write ${path}: ${problem}`);
}
