// The system takes megabytes for a connection, and asks for more only when a third of that has gone. A slow reader can
// therefore look idle to Node for minutes. Linux tells how much it still holds.
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";

const TABLES = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];
/** A connection's own port, its peer's port, and the bytes that the peer has not taken. */
const LINE = /^ *\d+: \w+:(\w+) \w+:(\w+) \w+ (\w+):/gm;

/** Returns a function that gives the bytes that the system holds for a socket. That is 0 where it does not tell. */
export async function readSendQueues(): Promise<(socket: Socket) => number> {
  const tables = await Promise.all(TABLES.map((path) => readFile(path, "latin1").catch(() => "")));
  const queues = new Map<string, number>();
  for (const [, ...fields] of tables.join("\n").matchAll(LINE)) {
    const [own, peer, bytes = 0] = fields.map((field) => Number.parseInt(field, 16));
    // Two addresses can use the same ports. A sum still changes whenever either moves.
    queues.set(`${own} ${peer}`, (queues.get(`${own} ${peer}`) ?? 0) + bytes);
  }
  return ({ localPort, remotePort }) => queues.get(`${localPort} ${remotePort}`) ?? 0;
}
