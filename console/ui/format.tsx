import { type ReactNode, useEffect, useState } from "react";

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"];
const SPANS = [
  ["year", 31_536_000],
  ["month", 2_592_000],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;
const relative = new Intl.RelativeTimeFormat("en");

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), SIZES.length - 1);
  return `${Number((size / 1024 ** power).toFixed(1))} ${SIZES[power]}`;
}

export function count(amount: number, noun?: string, plural = `${noun}s`): string {
  const digits = amount.toLocaleString("en");
  return noun ? `${digits} ${amount === 1 ? noun : plural}` : digits;
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

export function duration(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Number((seconds / 3600).toFixed(1))} h`;
}

/** The end of an id, since the start of one that is ordered by time is the same as its neighbours'. */
export function shortId(id: string): string {
  return id.slice(-7);
}

export function json(value: unknown): string {
  return JSON.stringify(value ?? null, null, 2);
}

export function Time({ at }: { at: string }): ReactNode {
  const [, redraw] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => redraw(Date.now()), 30_000);
    return () => clearInterval(timer);
  }, []);
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  const span = SPANS.find(([, length]) => Math.abs(seconds) >= length);
  const near = seconds > 5 ? "within a minute" : "just now";
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {span ? relative.format(Math.round(seconds / span[1]), span[0]) : near}
    </time>
  );
}
