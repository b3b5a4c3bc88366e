// POSIX pax headers. The tar libraries take names as text, which cannot carry a name that is not UTF-8.
import { isUtf8 } from "node:buffer";
import type { TreeEntry } from "../format/model.js";

const RECORD_BYTES = 512;
const MAX_OCTAL = 8 ** 11 - 1;
const TYPE_FLAGS = { file: "0", directory: "5", symlink: "2" };

export const TAR_END = Buffer.alloc(2 * RECORD_BYTES);

interface Header {
  name: string;
  mode: number;
  size: number;
  seconds: number;
  flag: string;
  target: string;
}

function record({ name, mode, size, seconds, flag, target }: Header): Buffer {
  const bytes = Buffer.alloc(RECORD_BYTES);
  const octal = (value: number, offset: number, digits: number) => {
    bytes.write(value.toString(8).padStart(digits, "0"), offset, "latin1");
  };
  bytes.write(name, 0, 100, "latin1");
  octal(mode, 100, 7);
  octal(0, 108, 7);
  octal(0, 116, 7);
  octal(size > MAX_OCTAL ? 0 : size, 124, 11);
  octal(Math.max(0, Math.min(MAX_OCTAL, seconds)), 136, 11);
  bytes.write(`        ${flag}`, 148, "latin1");
  bytes.write(target, 157, 100, "latin1");
  bytes.write("ustar\u000000", 257, "latin1");
  let checksum = 0;
  for (let i = 0; i < RECORD_BYTES; i++) checksum += bytes[i] as number;
  octal(checksum, 148, 6);
  bytes[154] = 0;
  return bytes;
}

/** A pax attribute starts with its own length in decimal, those digits included. */
function attribute(key: string, value: string): string {
  const body = ` ${key}=${value}\n`;
  return `${body.length + String(body.length + String(body.length).length).length}${body}`;
}

export function tarPadding(size: number): Buffer {
  return TAR_END.subarray(0, (RECORD_BYTES - (size % RECORD_BYTES)) % RECORD_BYTES);
}

/** What comes before an entry's contents. With `hardLinkTo`, the entry has none. */
export function tarHeader(entry: TreeEntry, hardLinkTo: string | undefined): Buffer {
  const header: Header = {
    name: entry.type === "directory" ? `${entry.path}/` : entry.path,
    // Entries belong to root, so a set-user-ID file would be root's when root unpacks it.
    mode: entry.type === "file" ? entry.mode & 0o1777 : entry.mode,
    size: hardLinkTo ? 0 : entry.size,
    seconds: Math.floor(entry.mtime / 1e6),
    flag: hardLinkTo ? "1" : TYPE_FLAGS[entry.type],
    target: hardLinkTo ?? entry.target,
  };
  let attributes = "";
  if (header.name.length > 100) attributes += attribute("path", header.name);
  if (header.target.length > 100) attributes += attribute("linkpath", header.target);
  if (header.size > MAX_OCTAL) attributes += attribute("size", String(header.size));
  if (header.seconds < 0 || header.seconds > MAX_OCTAL) attributes += attribute("mtime", String(header.seconds));
  if (!attributes) return record(header);
  if (!isUtf8(Buffer.from(attributes, "latin1"))) attributes = attribute("hdrcharset", "BINARY") + attributes;
  const size = attributes.length;
  const extended = record({ name: "PaxHeader", mode: 0o644, size, seconds: 0, flag: "x", target: "" });
  return Buffer.concat([extended, Buffer.from(attributes, "latin1"), tarPadding(size), record(header)]);
}
