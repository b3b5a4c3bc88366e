import { once } from "node:events";
import { WebSocket } from "ws";
import { type Server, say } from "../../test/support/server.js";

const TURNS = 3;
const SHELL_TURN = 'head -c 100000 /dev/urandom > "$(date +%s%N)"; echo done';

async function call(replica: Server, path: string, init?: Parameters<Server["fetch"]>[1]): Promise<Response> {
  const response = await replica.fetch(path, init);
  if (!response.ok) throw new Error(`${path} gave ${response.status}: ${await response.text()}`);
  return response;
}

/** Each opens a stream of a thread, and returns a way to walk away from it. */
const WATCHERS: ((replica: Server, thread: string) => Promise<() => unknown>)[] = [
  async (replica, thread) => {
    const { body } = await call(replica, `/threads/${thread}/stream`);
    return () => body?.cancel();
  },
  async (replica, thread) => {
    const { body } = await call(replica, `/threads/${thread}/stream/events`, { json: { channels: ["values"] } });
    return () => body?.cancel();
  },
  async ({ url }, thread) => {
    const socket = new WebSocket(`${url.replace("http", "ws")}/threads/${thread}/stream/events`);
    await once(socket, "open");
    socket.send(JSON.stringify({ id: 1, method: "subscription.subscribe", params: { channels: ["values"] } }));
    return () => socket.terminate();
  },
];

/** What users do, spread over the replicas. Any answer but the right one throws. */
export class Work {
  runs = 0;
  streams = 0;
  deletions = 0;

  constructor(private readonly replicas: Server[]) {}

  #replica(n: number): Server {
    return this.replicas[n % this.replicas.length] as Server;
  }

  /** A thread's whole life: it is watched, has turns on each replica, and is deleted. */
  async visit(n: number, agent: "echo" | "shell"): Promise<void> {
    const thread = await this.#replica(n).thread();
    const leave = await WATCHERS[n % WATCHERS.length]?.(this.#replica(n + 1), thread);
    const json = { assistant_id: agent, input: say(agent === "shell" ? SHELL_TURN : "done ".repeat(200)) };
    for (let turn = 0; turn < TURNS; turn++) {
      const events = await (await call(this.#replica(n + turn), `/threads/${thread}/runs/stream`, { json })).text();
      if (!events.includes('"status":"success"')) throw new Error(`A turn failed: ${events.slice(-500)}`);
      this.runs++;
    }
    await leave?.();
    await call(this.#replica(n), `/threads/${thread}`, { method: "DELETE" });
    this.streams += TURNS + 1;
    this.deletions++;
  }

  async stateless(n: number): Promise<void> {
    const json = { assistant_id: "echo", input: say("once") };
    const response = await call(this.#replica(n), "/runs/wait", { json });
    const values = (await response.json()) as { messages?: unknown[] };
    if (values.messages?.length !== 2) throw new Error(`A stateless run failed: ${JSON.stringify(values)}`);
    this.runs++;
  }
}
