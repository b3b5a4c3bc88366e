import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

/** One execution of a step. Only a graph knows its run and its attempt. */
export interface Effect {
  thread: number;
  step: string;
  run: string | null;
  attempt: number;
}

export interface Witness {
  address: string;
  effects: Effect[];
  close(): void;
}

/** Stands for the outside world, which no restore takes back. A step calls `/<thread>/<step>` as it begins. */
export async function startWitness(): Promise<Witness> {
  const effects: Effect[] = [];
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://witness");
    const [, thread, step = ""] = pathname.split("/");
    effects.push({
      thread: Number(thread),
      step,
      run: searchParams.get("run"),
      attempt: Number(searchParams.get("attempt")),
    });
    response.writeHead(204, { connection: "close" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { address, effects, close: () => server.close().closeAllConnections() };
}
