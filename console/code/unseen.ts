// Characters that could make a command, a name or a line of code look like another.

const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
/** A file's line ends, and the joiners that emoji and some scripts need, are left as they are. */
const UNSEEN_IN_FILE = /(?![\n\t]|\r\n|\u200c|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function spell(mark: string): string {
  return `⟨U+${mark.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
}

export function reveal(text: string): string {
  return text.replace(UNSEEN, spell);
}

export function revealInFile(text: string): string {
  return text.replace(UNSEEN_IN_FILE, spell);
}
