import type { Row } from "./comparison.js";
import { git, tarGzip, tarZstd } from "./other-tools.js";
import type { Scale } from "./scenarios.js";

export const FILE_STORE = "Tidemark, file store";

export interface Scenarios {
  secondThreadShare: number;
  insertionBytes: number;
  agedRestoreRatio: number;
  oneFileBytes: number;
  /** Each pair is an input and one ten times its size. */
  workspaces: [Scale, Scale];
  files: [Scale, Scale];
}

export function formatMs(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`;
}

export function formatBytes(bytes: number): string {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

const times = (ratio: number): string => `${ratio.toFixed(2)} x`;
const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

function table(header: string[], rows: string[][]): string {
  const line = (cells: string[]) => `| ${cells.join(" | ")} |`;
  return [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

export function comparisonTable(rows: readonly Row[]): string {
  return table(
    ["Method", "First capture", "After editing 3 files", "Cold restore", "First size", "Added by the edit"],
    rows.map(({ name, firstMs, editMs, restoreMs, firstBytes, editBytes }) => {
      return [name, ...[firstMs, editMs, restoreMs].map(formatMs), ...[firstBytes, editBytes].map(formatBytes)];
    }),
  );
}

function target(what: string, value: number, limit: number, format: (value: number) => string): string[] {
  return [what, format(limit), format(value), value <= limit ? "yes" : "**no**"];
}

function scaleTargets(what: string, [small, large]: [Scale, Scale]): string[][] {
  // Linear time would be ten times as long. The rest allows for noise.
  const linear = 12;
  return [
    target(
      `${what}: capture (${formatMs(large.captureMs)}) against a tenth of it`,
      large.captureMs / small.captureMs,
      linear,
      times,
    ),
    target(
      `${what}: restore (${formatMs(large.restoreMs)}) against a tenth of it`,
      large.restoreMs / small.restoreMs,
      linear,
      times,
    ),
    target(`${what}: extra memory`, large.extraMemory, 600e6, formatBytes),
    target(`${what}: longest event-loop stall`, large.longestStallMs, 50, formatMs),
  ];
}

export function targetsTable(rows: readonly Row[], scenarios: Scenarios | undefined): string {
  const row = (name: string) => rows.find((candidate) => candidate.name === name) as Row;
  const ours = row(FILE_STORE);
  const against = (name: string, measure: Exclude<keyof Row, "name">) => ours[measure] / row(name)[measure];
  const targets = [
    target("Capture after the edit, against git", against(git.name, "editMs"), 0.5, times),
    target("Capture after the edit, against tar + gzip", against(tarGzip.name, "editMs"), 1 / 25, percent),
    target(
      "Added by the edit: no more than git, nor 31 KB",
      ours.editBytes,
      Math.min(31e3, row(git.name).editBytes),
      formatBytes,
    ),
    target("First capture, against tar + zstd", against(tarZstd.name, "firstMs"), 1.25, times),
    target("Cold restore, against tar + zstd", against(tarZstd.name, "restoreMs"), 0.9, times),
    target("First size, against tar + zstd", against(tarZstd.name, "firstBytes"), 1.1, times),
  ];
  if (scenarios) {
    targets.push(
      target("Added by a second thread with the same dependencies", scenarios.secondThreadShare, 0.15, percent),
      target("Added by 1 KB inserted in a 200 MB file", scenarios.insertionBytes, 2e6, formatBytes),
      target("Restore after 200 edits, against a fresh one", scenarios.agedRestoreRatio, 1.3, times),
      target("Most fetched to read one file", scenarios.oneFileBytes, 5e6, formatBytes),
      ...scaleTargets("Ten workspaces", scenarios.workspaces),
      ...scaleTargets("One 900 MB file", scenarios.files),
    );
  }
  return table(["Tidemark, file store", "At most", "Measured", "Met"], targets);
}
