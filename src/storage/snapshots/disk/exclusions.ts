import ignore from "ignore";

/** A gitignore pattern in which no character of the path has a special meaning. */
export function literalPattern(path: string): string {
  return path.replace(/[\\*?[ ]/g, "\\$&");
}

/** A text that every path which the pattern matches must hold. */
function requiredText(pattern: string): string {
  if (/[[\\]/.test(pattern)) return "";
  return pattern
    .trim()
    .split(/[*?/]/)
    .reduce((longest, piece) => (piece.length > longest.length ? piece : longest));
}

/**
 * Tells whether gitignore patterns exclude a path. A folder's path ends in a slash. Matching in full costs a third as
 * much as the rest of a first capture, so a search for plain text rules most paths out first.
 */
export function exclusions(patterns: readonly string[]): (path: string) => boolean {
  const rules = ignore({ ignorecase: false, allowRelativePaths: true }).add(patterns);
  const texts = patterns.filter((pattern) => !pattern.startsWith("!")).map(requiredText);
  return (path) => texts.some((text) => path.includes(text)) && rules.ignores(path);
}
