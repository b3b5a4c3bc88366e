import type { Row } from "./comparison.js";
import { formatBytes, formatMs } from "./report.js";

const PANELS = [
  { title: "Capture after editing 3 files", of: (row: Row) => row.editMs, format: formatMs },
  { title: "Stored by that capture", of: (row: Row) => row.editBytes, format: formatBytes },
  { title: "First capture", of: (row: Row) => row.firstMs, format: formatMs },
  { title: "Cold restore", of: (row: Row) => row.restoreMs, format: formatMs },
];
const PANEL_WIDTH = 440;
const LABEL_WIDTH = 170;
const BAR_WIDTH = 195;
const ROW_HEIGHT = 22;

/** Four bar charts, each on its own linear scale, as SVG. */
export function chart(rows: readonly Row[]): string {
  const panelHeight = 48 + rows.length * ROW_HEIGHT;
  const panels = PANELS.flatMap(({ title, of, format }, index) => {
    const longest = Math.max(...rows.map(of));
    const bars = rows.flatMap((row, i) => {
      const y = 38 + i * ROW_HEIGHT;
      const width = Math.max(1, Math.round((BAR_WIDTH * of(row)) / longest));
      const colour = row.name.startsWith("Tidemark") ? "#0b7285" : "#adb5bd";
      return [
        `<text x="${LABEL_WIDTH - 8}" y="${y + 12}" text-anchor="end">${row.name}</text>`,
        `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="15" fill="${colour}"/>`,
        `<text x="${LABEL_WIDTH + width + 6}" y="${y + 12}">${format(of(row))}</text>`,
      ];
    });
    const place = `translate(${(index % 2) * PANEL_WIDTH} ${(index >> 1) * panelHeight})`;
    return [
      `<g transform="${place}">`,
      `<text x="${LABEL_WIDTH}" y="26" font-weight="bold">${title}</text>`,
      ...bars,
      "</g>",
    ];
  });
  const size = `viewBox="0 0 ${2 * PANEL_WIDTH} ${2 * panelHeight}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12.5" fill="#212529">`,
    "<title>Tidemark's snapshots beside tar, restic and git. Shorter bars are better.</title>",
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...panels,
    "</svg>\n",
  ].join("\n");
}
