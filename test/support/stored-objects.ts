import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The files of the packs in a file store. */
export function packFiles(storeFolder: string): string[] {
  const folder = join(storeFolder, "packs");
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.name.startsWith("."))
    .map((entry) => join(entry.parentPath, entry.name));
}

/** Changes every byte of a file and leaves its size. */
export function scramble(file: string) {
  writeFileSync(
    file,
    readFileSync(file).map((byte) => byte ^ 1),
  );
}
