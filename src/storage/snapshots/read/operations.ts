// What a SnapshotReader asks of the engine.

import { LRUCache } from "lru-cache";
import { TidemarkError } from "../../../platform/errors.js";
import { sha256 } from "../../../platform/sha256.js";
import type { Chunk, EntryType, Page, TreeEntry } from "../format/model.js";
import { PackReader } from "../format/pack-reader.js";
import { nameOf, quote, toText } from "../format/paths.js";
import type { ParsedSnapshot } from "../format/snapshot-shape.js";
import { PageLoader } from "../tree/page-loader.js";
import type { Entry, Part } from "../types.js";
import { inGroups } from "../workers/in-parallel.js";
import type { Caller } from "../workers/protocol.js";
import { archive as toArchive } from "./archive.js";
import { Assembler, WINDOW_BYTES } from "./chunks.js";
import { FileList } from "./file-list.js";

interface Request {
  /** Tells readers apart. Each has its own view of the page cache, so each notices what its own store has lost. */
  reader: number;
  snapshot: ParsedSnapshot;
  /** Raw. */
  path: string;
}

function memoryOf({ block, entries, children }: Page): number {
  let bytes = 3 * block.size;
  for (const entry of entries) bytes += 200 + entry.path.length + 150 * entry.chunks.length;
  for (const child of children) bytes += 300 + child.first.length;
  return bytes;
}

const pages = new LRUCache<string, Page>({ maxSize: 64 * 1024 * 1024, sizeCalculation: memoryOf });

function open({ reader, snapshot }: Request, { source }: Caller): { files: FileList; packs: PackReader } {
  const packs = new PackReader(snapshot, source);
  const loader = new PageLoader(packs, {
    get: (key) => pages.get(`${reader}:${key}`),
    set: (key, page) => pages.set(`${reader}:${key}`, page),
  });
  return { files: new FileList(snapshot, loader), packs };
}

function toEntry({ path, type, size, mode, mtime, target }: TreeEntry): Entry {
  const time = new Date(Math.floor(mtime / 1000)).toISOString();
  const entry = { path: toText(path), name: toText(nameOf(path)), type, size, mode, mtime: time };
  return type === "symlink" ? { ...entry, target: toText(target) } : entry;
}

function fingerprint({ chunks, target }: TreeEntry): string {
  return sha256(`${target}\0${chunks.map(({ id, length }) => `${id}:${length}`).join()}`);
}

const NOUNS = { file: "a file", directory: "a folder", symlink: "a symbolic link, which is never followed" };

async function findAs(type: EntryType, files: FileList, path: string): Promise<TreeEntry> {
  const entry = await files.find(path);
  if (!entry) throw new TidemarkError("PathNotFound", "not-found", `The checkpoint has nothing at ${quote(path)}.`);
  if (entry.type === type) return entry;
  const message = `${quote(path)} is not ${NOUNS[type]}: it is ${NOUNS[entry.type]}.`;
  throw new TidemarkError(type === "file" ? "NotAFile" : "NotAFolder", "malformed", message);
}

export async function stat(request: Request, caller: Caller): Promise<Entry | undefined> {
  const entry = await open(request, caller).files.find(request.path);
  return entry && toEntry(entry);
}

export async function list(
  request: Request & { after: string; offset: number; limit: number },
  caller: Caller,
): Promise<{ entries: Entry[]; next?: string }> {
  const { files } = open(request, caller);
  await findAs("directory", files, request.path);
  const entries: Entry[] = [];
  let toSkip = request.offset;
  for await (const entry of files.children(request.path, request.after)) {
    if (entries.length === request.limit) return { entries, next: (entries.at(-1) as Entry).name };
    if (toSkip-- <= 0) entries.push(toEntry(entry));
  }
  return { entries };
}

export async function* read(request: Request & { parts: Part[] }, caller: Caller): AsyncGenerator<Uint8Array> {
  const { files, packs } = open(request, caller);
  const pieces: (readonly (Chunk | Uint8Array)[])[] = [];
  for (const part of request.parts) {
    pieces.push("raw" in part ? [Buffer.from(part.raw, "latin1")] : (await findAs("file", files, part.file)).chunks);
  }
  const assembler = new Assembler(packs);
  for (const window of inGroups(pieces.flat(), WINDOW_BYTES, ({ length }) => length))
    yield await assembler.join(window);
}

export async function* walk(request: Request, caller: Caller): AsyncGenerator<Entry[]> {
  for await (const entries of open(request, caller).files.all()) {
    yield entries.map((entry) => ({ ...toEntry(entry), fingerprint: fingerprint(entry) }));
  }
}

export async function* archive(request: Request, caller: Caller): AsyncGenerator<Uint8Array> {
  const { files, packs } = open(request, caller);
  yield* toArchive(files, packs);
}
