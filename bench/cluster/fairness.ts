import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { caller, keyOf, keysFor } from "../../test/auth/callers.js";
import { formatMs } from "./figures.js";
import type { Part } from "./part.js";
import { now } from "./reader.js";

const BACKLOG = 200;

/** Times an instant run on an idle replica, and behind runs of a second: its own user's, and another's. */
export const fairness: Part = async (newCluster) => {
  const nap = `${fileURLToPath(new URL("./graphs.ts", import.meta.url))}:nap`;
  const cluster = await newCluster({ graphs: { nap }, auth: { keys: keysFor({ busy: {}, other: {} }) } });
  const replica = await cluster.add();
  const as = (name: string): ReturnType<typeof caller> => caller(() => replica, { "x-api-key": keyOf(name) });
  const run = (ms: number): object => ({ assistant_id: "nap", input: { ms } });
  const instant = async (name: string): Promise<string> => {
    const started = now();
    await as(name).ok("POST /runs/wait", run(0));
    return formatMs(now() - started);
  };

  await instant("other");
  const idle = await instant("other");
  const limit = pLimit(16);
  await Promise.all(Array.from({ length: BACKLOG }, () => limit(() => as("busy").ok("POST /runs", run(1000)))));
  const [own, other] = await Promise.all([instant("busy"), instant("other")]);
  return [
    { what: "An instant run on an idle replica", measured: idle },
    { what: `The same behind another user's ${BACKLOG} runs of a second`, measured: other },
    { what: "The same from that user, which waits for them all", measured: own },
  ];
};
