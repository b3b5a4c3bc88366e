// A message holds an address in place of an attachment's bytes. What is stored names the bytes and nothing else, so it
// is as right in a fork. Each caller is shown a link of their own instead.

import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { Principal } from "../../platform/principal.js";

const STORED = /^attachment:([\w-]{43})\/(.*)$/;
const MENTIONS = /"attachment:([\w-]{43})\//g;

export interface StoredAttachment {
  /** The SHA-256 of its bytes, in base64url. */
  digest: string;
  name: string;
}

export function storedAddress({ digest, name }: StoredAttachment): string {
  return `attachment:${digest}/${name}`;
}

export function parseStoredAddress(address: string | undefined): StoredAttachment | undefined {
  const [, digest, name = ""] = STORED.exec(address ?? "") ?? [];
  return digest ? { digest, name } : undefined;
}

/** The digests of the addresses anywhere in this JSON. */
export function digestsIn(json: string): string[] {
  return Array.from(json.matchAll(MENTIONS), ([, digest]) => digest as string);
}

/** Where OpenAI's, Anthropic's and LangChain's blocks have it. */
export function addressOf({ image_url, source, url }: JsonObject): string | undefined {
  const holder = image_url ?? source;
  const address = isJsonObject(holder) ? holder.url : (image_url ?? url);
  return typeof address === "string" ? address : undefined;
}

/** The block in its own shape, with this address in place of its content or of the address that it had. */
export function withAddress({ data, base64, file, ...block }: JsonObject, url: string): JsonObject {
  const { image_url, source, source_type } = block;
  if (image_url) return { ...block, image_url: isJsonObject(image_url) ? { ...image_url, url } : url };
  if (isJsonObject(source)) return { ...block, source: { type: "url", url } };
  return { ...block, ...(source_type !== undefined && { source_type: "url" }), url };
}

/** Gives the stored attachments in the `messages` of values or of an input other addresses. It copies only what changes. */
export function readdress<Holder>(holder: Holder, addressFor: (stored: StoredAttachment) => string): Holder {
  if (!isJsonObject(holder) || !Array.isArray(holder.messages)) return holder;
  const storedIn = (block: unknown): StoredAttachment | undefined =>
    isJsonObject(block) ? parseStoredAddress(addressOf(block)) : undefined;
  const hasAny = (message: unknown): message is { content: JsonObject[] } =>
    isJsonObject(message) && Array.isArray(message.content) && message.content.some(storedIn);
  if (!holder.messages.some(hasAny)) return holder;
  const replace = (block: JsonObject): JsonObject => {
    const stored = storedIn(block);
    return stored ? withAddress(block, addressFor(stored)) : block;
  };
  const messages = holder.messages.map((each) =>
    hasAny(each) ? { ...each, content: each.content.map(replace) } : each,
  );
  return { ...holder, messages };
}

/** A thread's values, or a run's input, as a caller is shown them. */
export function withLinks<Holder>(holder: Holder, viewer: Principal, threadId: string): Holder {
  const { linkTo } = viewer;
  return linkTo ? readdress(holder, (stored) => linkTo(viewer, threadId, stored)) : holder;
}
