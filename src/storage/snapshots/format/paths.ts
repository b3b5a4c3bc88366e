// A raw path holds one character for each byte, so it is exact for names that are not UTF-8 and sorts as bytes do.
import { isUtf8 } from "node:buffer";
import { TidemarkError } from "../../../platform/errors.js";
import { MAX_NAME_BYTES, MAX_PATH_BYTES } from "./model.js";

const SLASH = 0x2f;
const NOT_ASCII = /[\u0080-\uffff]/;
const BAD_SEGMENT = new RegExp(`(?:^|/)(?:\\.{0,2}(?:/|$)|[^/]{${MAX_NAME_BYTES + 1}})`);
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

export function isAscii(text: string): boolean {
  return !NOT_ASCII.test(text);
}

/** The order of the file list: by bytes, with `/` lowest, so that a folder is followed by all that it holds. */
export function comparePaths(a: string, b: string): number {
  const shared = sharedLength(a, b);
  if (shared === a.length || shared === b.length) return a.length - b.length;
  const x = a.charCodeAt(shared);
  const y = b.charCodeAt(shared);
  return (x === SLASH ? 0 : x) - (y === SLASH ? 0 : y);
}

export function sharedLength(a: string, b: string): number {
  const end = Math.min(a.length, b.length);
  let i = 0;
  while (i < end && a.charCodeAt(i) === b.charCodeAt(i)) i++;
  return i;
}

/** The index of the last row whose path is not after `path`, or -1. */
export function floorIndex<Row>(rows: readonly Row[], path: string, pathOf: (row: Row) => string): number {
  let low = 0;
  let high = rows.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (comparePaths(pathOf(rows[middle] as Row), path) <= 0) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function childOf(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name;
}

export function isBeneath(path: string, folder: string): boolean {
  return folder === "" || (path.charCodeAt(folder.length) === SLASH && path.startsWith(folder));
}

export function isValidPath(path: string): boolean {
  return path.length <= MAX_PATH_BYTES && !BAD_SEGMENT.test(path) && !path.includes("\0");
}

/** Decodes UTF-8. A byte that is not part of a valid sequence becomes the lone surrogate U+DC00 + byte. */
export function toText(raw: string): string {
  if (isAscii(raw)) return raw;
  const bytes = Buffer.from(raw, "latin1");
  if (isUtf8(bytes)) return bytes.toString();
  let text = "";
  for (let i = 0; i < bytes.length; ) {
    const lead = bytes[i] as number;
    const sequence = bytes.subarray(i, i + (lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4));
    const valid = isUtf8(sequence);
    text += valid ? sequence.toString() : String.fromCharCode(0xdc00 + lead);
    i += valid ? sequence.length : 1;
  }
  return text;
}

/** The inverse of `toText`. */
export function toRaw(text: string): string {
  if (isAscii(text)) return text;
  return text
    .split(ESCAPED_BYTE)
    .map((part, i) => (i % 2 ? String.fromCharCode(part.charCodeAt(0) - 0xdc00) : Buffer.from(part).toString("latin1")))
    .join("");
}

export function quote(raw: string): string {
  return JSON.stringify(toText(raw.length > 200 ? `${raw.slice(0, 200)}...` : raw));
}

/** Turns a caller's path into a raw one. Empty segments and `.` are dropped. */
export function parsePath(text: string): string {
  const raw = toRaw(text);
  const segments = raw.split("/").filter((segment) => segment !== "" && segment !== ".");
  if (raw.startsWith("/") || raw.includes("\0") || segments.includes("..")) {
    throw new TidemarkError(
      "UnsafePath",
      "malformed",
      `The path ${quote(raw)} is not allowed. Give a path relative to the workspace, with no ".." and no NUL.`,
    );
  }
  return segments.join("/");
}

/** FNV-1a with a final mix. It places boundaries, so it need only be stable and evenly spread. */
export function hashText(text: string, seed: number): number {
  let hash = 0x811c9dc5 ^ seed;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}
