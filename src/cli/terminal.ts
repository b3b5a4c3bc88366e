/** An agent's text without the control characters with which it could drive the user's terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (character) => (character === "\r" ? "" : "\uFFFD"));
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

export function printTable(heading: string[], rows: string[][]): void {
  const lines = [heading, ...rows].map((row) => row.map((cell) => printable(cell).replace(/\s/g, " ")));
  const widths = heading.map((_, column) => lines.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0));
  for (const row of lines)
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}
