import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { deferred } from "../../src/platform/lifecycle/latch.js";

type Mishap = "stall half-way" | "lose the commit's answer";

/** How the server ends an answer when no transaction is open any more. */
const IDLE = Buffer.from("Z\0\0\0\x05I", "latin1");

/** A TCP link to a test's own database, which fails the first connection that sends a given text. */
export async function startLink(databaseUrl: string) {
  const target = new URL(databaseUrl);
  const sockets = new Set<Socket>();
  let trap: { text: string; mishap: Mishap; sprung(): void } | undefined;
  let cut = false;
  const server = createServer({ noDelay: true }, (client) => {
    if (cut) return void client.destroy();
    const database = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    for (const socket of [client, database]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => [client, database].map((end) => end.destroy()));
    }
    let caught: typeof trap;
    client.on("data", (chunk) => {
      if (trap && chunk.includes(trap.text)) [caught, trap] = [trap, undefined];
      if (caught?.mishap === "stall half-way") {
        database.write(chunk.subarray(0, chunk.indexOf(caught.text)));
        client.pause();
        return caught.sprung();
      }
      database.write(chunk);
    });
    database.on("data", (chunk) => {
      if (!caught || !chunk.subarray(-IDLE.length).equals(IDLE)) return void client.write(chunk);
      client.destroy();
      caught.sprung();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = new URL(databaseUrl);
  url.port = String((server.address() as AddressInfo).port);
  return {
    url: url.href,
    /** Resolves when it has happened. */
    failAt(text: string, mishap: Mishap) {
      const { promise, resolve } = deferred<void>();
      trap = { text, mishap, sprung: resolve };
      return promise;
    },
    /** Drops every connection and takes no new one, until the function that it returns is called. */
    cut() {
      cut = true;
      for (const socket of sockets) socket.destroy();
      return () => {
        cut = false;
      };
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
