// A file's name need not be UTF-8. So a path is carried, in the page's address too, as the API takes it: percent-encoded.

/** Every byte beyond ASCII becomes a lone surrogate, which the client sends as that byte. */
export function decodePath(encoded: string): string {
  return encoded.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => {
    const byte = Number.parseInt(hex, 16);
    return String.fromCharCode(byte < 0x80 ? byte : 0xdc00 + byte);
  });
}

export function displayPath(encoded: string): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}
