import { type BinaryToTextEncoding, hash, subtle } from "node:crypto";

export function sha256(data: Uint8Array | string, encoding: BinaryToTextEncoding = "hex"): string {
  return hash("sha256", data, encoding);
}

/** In hex. For bytes that may be many enough to hold up the event loop. */
export async function sha256OffThread(bytes: Uint8Array): Promise<string> {
  return Buffer.from(await subtle.digest("SHA-256", bytes)).toString("hex");
}
