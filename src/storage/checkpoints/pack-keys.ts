// The keys under which packs are stored.
export const PACK_PREFIX = "packs/";

/** Whatever else a store holds, under this prefix too, is not ours to delete. */
export function isPackKey(key: string): boolean {
  return /^packs\/[0-9a-f]{16}\/[0-9a-f]{64}-[0-9a-f]{12}$/.test(key);
}

/** The SHA-256 that a pack's key names. */
export function digestInKey(key: string): string {
  return key.slice(key.lastIndexOf("/") + 1, key.lastIndexOf("-"));
}
