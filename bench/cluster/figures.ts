/** One line of the results. */
export interface Figure {
  what: string;
  measured: string;
  target?: { text: string; met: boolean };
}

export function percentile(values: readonly number[], share: number): number {
  return [...values].sort((a, b) => a - b)[Math.ceil(values.length * share) - 1] ?? Number.NaN;
}

export function formatMs(ms: number): string {
  return Math.abs(ms) < 1000 ? `${ms.toFixed(Math.abs(ms) < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function atMost(limitMs: number, ms: number): Figure["target"] {
  return { text: formatMs(limitMs), met: ms <= limitMs };
}

/** For a few rounds, of which the worst must meet the target. */
export function rounds(what: string, times: number[], limitMs?: number): Figure {
  const worst = Math.max(...times);
  const measured = `median ${formatMs(percentile(times, 0.5))}, worst ${formatMs(worst)} of ${times.length}`;
  return { what, measured, target: limitMs ? atMost(limitMs, worst) : undefined };
}

export function latencies(what: string, times: number[], p99LimitMs?: number): Figure {
  const p99 = percentile(times, 0.99);
  const measured = `p50 ${formatMs(percentile(times, 0.5))}, p99 ${formatMs(p99)} of ${times.length.toLocaleString("en-US")}`;
  return { what, measured, target: p99LimitMs ? atMost(p99LimitMs, p99) : undefined };
}

export function table(figures: Figure[]): string {
  const rows = figures.map(({ what, measured, target }) => {
    return `| ${what} | ${measured} | ${target?.text ?? ""} | ${target ? (target.met ? "yes" : "**no**") : ""} |`;
  });
  return ["| What | Measured | Target | Met |", "|---|---|---|---|", ...rows].join("\n");
}
