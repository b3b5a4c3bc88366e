import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { promisify } from "node:util";
import { queryOnce } from "../../test/support/postgres.js";
import type { Server } from "../../test/support/server.js";

/** What a replica needs in its environment to be sampled. */
export const SAMPLED = { NODE_OPTIONS: `--expose-gc --import ${new URL("./heap-preload.mjs", import.meta.url).href}` };

export const HEADINGS = [
  "Minute",
  "Runs",
  "Heap, MiB",
  "Resident, MiB",
  "File descriptors",
  "Data folder, MiB",
  "Store, MiB",
  "Database, MiB",
];

const mebibytes = (bytes: number, digits = 1): string => (bytes / 1024 ** 2).toFixed(digits);

async function folderBytes(folder: string): Promise<number> {
  // Files go while it counts, and then `du` fails but still prints its total.
  const { stdout } = await promisify(execFile)("du", ["-sk", folder]).catch((error) => error);
  return Number.parseInt(stdout, 10) * 1024;
}

async function sampleReplica({ process: { child }, dataDir }: Server): Promise<string[]> {
  child.kill("SIGUSR2");
  const [{ heapUsed, rss }] = await once(child, "message");
  const descriptors = readdirSync(`/proc/${child.pid}/fd`).length;
  return [mebibytes(heapUsed), mebibytes(rss, 0), String(descriptors), mebibytes(await folderBytes(dataDir))];
}

/** The cells after the first two of a row. Where the replicas differ, a cell has each one's figure. */
export async function sample(replicas: Server[], storeFolder: string, databaseUrl: string): Promise<string[]> {
  const [first = [], second = []] = await Promise.all(replicas.map(sampleReplica));
  const [database] = await queryOnce(databaseUrl, "SELECT pg_database_size(current_database())::float AS bytes");
  const shared = [await folderBytes(storeFolder), database?.bytes].map((bytes) => mebibytes(bytes));
  return [...first.map((figure, index) => `${figure} / ${second[index]}`), ...shared];
}
