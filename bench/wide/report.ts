import { formatMs } from "../cluster/figures.js";
import type { Case, Interface } from "./feature.js";
import type { Cost } from "./measure.js";

/** One call on both inputs. */
export interface Line {
  name: string;
  through: Interface;
  grows: Case["grows"];
  /** On the small input, and then on the large one. */
  costs: Cost[];
}

/** The most that a cost may grow on ten times the input. */
const ALLOWED = { constant: 3, linear: 15 };

/** Below `noise` a figure says little, so growth is counted from there. */
const FIGURES = [
  { key: "wallMs", heading: "Wall time", noise: 5, format: formatMs },
  { key: "processorMs", heading: "Processor time", noise: 5, format: formatMs },
  {
    key: "memoryBytes",
    heading: "Extra memory",
    noise: 32e6,
    format: (bytes: number) => `${Math.round(bytes / 1e6)} MB`,
  },
] as const;

function figuresOf({ grows, costs }: Line): { heading: string; text: string; growth: string; tooFast: boolean }[] {
  return FIGURES.map(({ key, heading, noise, format }) => {
    const [small = 0, large = 0] = costs.map((cost) => cost[key]);
    const growth = Math.max(large, noise) / Math.max(small, noise);
    const text = `${format(small)} → ${format(large)}`;
    return { heading, text, growth: `${growth.toFixed(1)} x`, tooFast: growth > ALLOWED[grows] };
  });
}

export function table(lines: Line[]): string {
  const headings = ["Case", "Through", "Job", ...FIGURES.flatMap(({ heading }) => [heading, "Growth"])];
  const rows = lines.map((line) => [
    line.name,
    line.through,
    line.grows,
    ...figuresOf(line).flatMap(({ text, growth, tooFast }) => [text, tooFast ? `**${growth}**` : growth]),
  ]);
  const widths = headings.map((_, column) => Math.max(...[headings, ...rows].map((row) => row[column]?.length ?? 0)));
  return [headings, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n");
}

/** A sentence for each figure that grows faster than its job. Another's checkpointer is not judged. */
export function findings(lines: Line[]): string[] {
  return lines
    .filter(({ through }) => through !== "stock saver")
    .flatMap((line) =>
      figuresOf(line)
        .filter(({ tooFast }) => tooFast)
        .map(
          ({ heading, text, growth }) =>
            `${line.name}, ${line.through}: ${heading.toLowerCase()} grows ${growth} (${text}).`,
        ),
    );
}
