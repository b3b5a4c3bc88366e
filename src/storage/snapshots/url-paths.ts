// A path in a query string is its bytes, percent-encoded, so that names which are not UTF-8 can be given too.
import { toText } from "./format/paths.js";

export function decodePath(encoded: string): string {
  const toByte = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  return toText(encoded.replaceAll("+", " ").replace(/%([0-9a-f]{2})/gi, toByte));
}
