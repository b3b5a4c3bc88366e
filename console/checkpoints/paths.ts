// A file's name need not be UTF-8. So a path is carried, in the page's address too, as the API takes it: percent-encoded.

/** In the API's JSON, a byte that is not UTF-8 is the lone surrogate U+DC00 plus that byte. */
export function encodePath(path: string): string {
  return path.replace(/[^\w./-]/gu, (character) =>
    /\p{Surrogate}/u.test(character)
      ? `%${(character.charCodeAt(0) & 0xff).toString(16)}`
      : encodeURIComponent(character),
  );
}

export function displayPath(encoded: string): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}
