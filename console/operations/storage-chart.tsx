import { Fragment, type ReactNode, useEffect, useRef } from "react";
import uPlot from "uplot";
import type { StorageSample } from "../../src/client/wire/operations";
import { bytes } from "../ui/format";

const HEIGHT = 220;
// A canvas is not repainted when the theme changes, so these read well on both.
const [LOGICAL, STORED, TEXT, GRID] = ["#a371f7", "#1f9cbf", "#7d8590", "#7d859033"];
const STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

function line(label: string, stroke: string): uPlot.Series {
  return {
    label,
    stroke,
    width: 2,
    fill: `${stroke}22`,
    points: { size: 7, fill: stroke },
    value: (_, size) => (size === null ? "–" : bytes(size)),
  };
}

/** The two sizes side by side, for a server that is too new to have a line to draw. */
export function StorageBars({ sample: { logical_bytes, stored_bytes } }: { sample: StorageSample }): ReactNode {
  const most = Math.max(logical_bytes, stored_bytes, 1);
  const bars = [
    ["Logical", logical_bytes, LOGICAL],
    ["Stored", stored_bytes, STORED],
  ] as const;
  return (
    <div
      className="chart bars"
      role="img"
      aria-label={`Storage now, ${bytes(logical_bytes)} logical and ${bytes(stored_bytes)} stored`}
    >
      {bars.map(([label, size, background]) => (
        <Fragment key={label}>
          {label} <span style={{ background, width: `${(size / most) * 100}%` }} />
        </Fragment>
      ))}
    </div>
  );
}

export function StorageChart({ samples }: { samples: StorageSample[] }): ReactNode {
  const holder = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const times = samples.map(({ taken_at }) => Date.parse(taken_at) / 1000);
    const end = times.at(-1) ?? 0;
    const axis = { stroke: TEXT, grid: { stroke: GRID, width: 1 }, ticks: { show: false } };
    const chart = new uPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        cursor: { drag: { x: false }, y: false },
        scales: {
          x: { range: [Math.min(times[0] ?? 0, end - 3600), end] },
          y: { range: (_, __, most) => [0, Math.max(most * 1.1, 1024)] },
        },
        axes: [
          { ...axis, space: 80, gap: 10 },
          { ...axis, size: 72, incrs: STEPS, values: (_, ticks) => ticks.map(bytes) },
        ],
        series: [{}, line("Logical", LOGICAL), line("Stored", STORED)],
      },
      [times, samples.map((sample) => sample.logical_bytes), samples.map((sample) => sample.stored_bytes)],
      element,
    );
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [samples]);
  const [first, last] = [samples[0], samples.at(-1)].map(
    (sample) => `${bytes(sample?.logical_bytes ?? 0)} logical and ${bytes(sample?.stored_bytes ?? 0)} stored`,
  );
  return <div className="chart" ref={holder} role="img" aria-label={`Storage over time, from ${first} to ${last}`} />;
}
