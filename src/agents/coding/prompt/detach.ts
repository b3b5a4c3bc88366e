// Takes the bytes of attachments out of messages, and leaves their addresses.

import { addressOf, storedAddress, withAddress } from "../../../engine/attachments/addresses.js";
import type { ReadLinked } from "../../../engine/attachments/links.js";
import { type Contents, digestOf } from "../../../engine/attachments/rows.js";
import { CEILINGS } from "../../../engine/limits/settings.js";
import type { Detached } from "../../../engine/runs/agent.js";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Message } from "../conversation/values.js";
import { type Attachment, type AttachmentLimits, addAttachment, contentOf, isInline } from "./attachments.js";

function addressedBlock(block: JsonObject, { name, bytes, imageType }: Attachment, contents: Contents): JsonObject {
  const digest = digestOf(bytes);
  contents.set(digest, bytes);
  const url = storedAddress({ digest, name });
  return imageType ? withAddress(block, url) : { type: "file", filename: name, size: bytes.length, url };
}

/** For a run that is being admitted. What is no list of messages stays as it is, for `parseInput` to refuse. */
export async function detachInput(input: unknown, limits: AttachmentLimits, readLinked: ReadLinked): Promise<Detached> {
  const contents: Contents = new Map();
  if (!isJsonObject(input) || !Array.isArray(input.messages)) return { input, contents };
  const messages = [...input.messages];
  const attachments: Attachment[] = [];
  for (const [index, message] of messages.entries()) {
    if (!isJsonObject(message) || !Array.isArray(message.content)) continue;
    const content = [...message.content];
    for (const [n, block] of content.entries()) {
      if (!isJsonObject(block) || block.type === "text") continue;
      const where = `input.messages[${index}].content[${n}]`;
      const given = (await readLinked(addressOf(block) ?? "")) ?? contentOf(block, where);
      content[n] = addressedBlock(block, addAttachment(given, where, attachments, limits), contents);
    }
    messages[index] = { ...message, content };
  }
  return { input: { ...input, messages }, contents };
}

/** Changes the list in place. Release 0.1.0 kept images in the messages of its threads and of its queued runs. */
export function detachImages(messages: Message[]): Contents {
  const contents: Contents = new Map();
  const detach = (block: JsonObject): JsonObject =>
    isInline(block) ? addressedBlock(block, addAttachment(contentOf(block, ""), "", [], CEILINGS), contents) : block;
  for (const [index, message] of messages.entries()) {
    if (message.type !== "human" || !Array.isArray(message.content) || !message.content.some(isInline)) continue;
    messages[index] = { ...message, content: message.content.map(detach) };
  }
  return contents;
}
