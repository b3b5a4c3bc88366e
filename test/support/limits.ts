// Scripts that press against a sandbox's limits. Each does a bounded amount, so it is harmless where a limit fails.

export const SMALL_LIMITS = { memoryBytes: 512 * 1024 ** 2, cpus: 0.5, processes: 64 };

/** Each prints `held` if the limit of `SMALL_LIMITS` stopped it, and `free` if not. */
export const PRESSURE = {
  memoryBytes: "node -e 'Buffer.alloc(600e6, 1)' 2>/dev/null; test $? = 137 && echo held || echo free",
  processes: `sh -c 'for i in $(seq 100); do sleep 60 & done' >/dev/null 2>&1 && echo free || echo held`,
  // A busy machine only lowers the share, so this cannot fail under load.
  cpus: `node -e 'const [start, before] = [Date.now(), process.cpuUsage()]; while (Date.now() < start + 1000);
    const { user, system } = process.cpuUsage(before);
    console.log((user + system) / 1000 / (Date.now() - start) < 0.65 ? "held" : "free")'`,
};
