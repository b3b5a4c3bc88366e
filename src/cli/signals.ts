/** One Ctrl-C can arrive twice, from the terminal and from npm. */
const REPEAT_SIGNAL_MS = 1000;

/** Calls `first` at the first SIGINT or SIGTERM, and `again` at each later one. */
export function onStopSignals(first: () => void, again: () => void): void {
  let firstAt: number | undefined;
  const receive = (): void => {
    if (firstAt === undefined) {
      firstAt = performance.now();
      first();
    } else if (performance.now() - firstAt >= REPEAT_SIGNAL_MS) {
      again();
    }
  };
  process.on("SIGINT", receive).on("SIGTERM", receive);
}
