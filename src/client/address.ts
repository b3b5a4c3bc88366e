// How ids, paths and other values are written into an address.

/** A file's name need not be UTF-8. In the API's JSON, such a byte is the lone surrogate U+DC00 plus that byte. */
export function encodePath(path: string): string {
  return path.replace(/[^\w./-]/gu, (character) =>
    /[\udc80-\udcff]/u.test(character)
      ? `%${(character.charCodeAt(0) - 0xdc00).toString(16)}`
      : encodeURIComponent(character.toWellFormed()),
  );
}

/** A template whose every value is one segment of the path, whatever characters it has. */
export function route(parts: TemplateStringsArray, ...segments: string[]): string {
  return String.raw(parts, ...segments.map(encodeURIComponent));
}

/** Leaves out the fields that are `undefined`. */
export function withQuery(path: string, query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const pairs = given.map(([name, value]) => `${name}=${encodePath(String(value))}`);
  return pairs.length > 0 ? `${path}?${pairs.join("&")}` : path;
}
