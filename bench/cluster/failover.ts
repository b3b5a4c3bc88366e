import { type Link, startLink } from "../../test/cluster/link.js";
import { graphs } from "../../test/cluster/scenario.js";
import { rounds } from "./figures.js";
import type { Part } from "./part.js";
import { now } from "./reader.js";

const ROUNDS = 3;
/** So many runs at once fill the worker's pool with open connections. */
const BURST = 16;

/** Times a burst of runs that is submitted just as the only worker's connections to the database fail. */
export const failover: Part = async (newCluster) => {
  const cluster = await newCluster(graphs("echo"));
  const link = await startLink(cluster.databaseUrl);
  const [api] = await Promise.all([cluster.add(["--role", "api"]), cluster.add(["--role", "worker"], link.url)]);
  async function burst(): Promise<void> {
    const turn = async () => api.turn(await api.thread(), "echo", "hello");
    const failed = (await Promise.all(Array.from({ length: BURST }, turn))).find(({ status }) => status !== "success");
    if (failed) throw new Error(`A run ended as ${failed.status}.`);
  }
  async function time(fail: (link: Link) => void): Promise<number[]> {
    const times: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      await burst();
      const began = now();
      fail(link);
      await burst();
      times.push(now() - began);
    }
    return times;
  }
  const reset = await time(({ cut }) => cut()());
  const silent = await time(({ silence }) => silence());
  link.close();
  return [
    rounds(`Open connections are reset, to the end of ${BURST} new runs`, reset),
    rounds(`Open connections go silent, to the end of ${BURST} new runs`, silent, 20_000),
  ];
};
