import { createHash } from "node:crypto";
import { once } from "node:events";
import { WebSocket } from "ws";
import { decompress } from "../../src/platform/db/compression.js";
import { queryOnce } from "../support/postgres.js";
import type { Server } from "../support/server.js";

/** Every credential in these tests holds this, so that a search finds any that has leaked. */
export const MARK = "marked-secret";

export const keyOf = (name: string) => `${MARK}-of-${name}`;

/** An `auth.keys` in which each of these has the key `keyOf(name)`. */
export function keysFor(users: Record<string, object>) {
  const sha256 = (name: string) => createHash("sha256").update(keyOf(name)).digest("hex");
  return Object.fromEntries(Object.entries(users).map(([name, rest]) => [name, { ...rest, sha256: sha256(name) }]));
}

/** Calls with these headers. A route is written as "POST /threads". */
export function caller(current: () => Server, headers: Record<string, string>) {
  function fetch(route: string, json?: unknown, init: RequestInit = {}) {
    const [method, path = ""] = route.split(" ");
    return current().fetch(path, { method, json, headers, ...init });
  }
  async function send(route: string, json?: unknown) {
    const response = await fetch(route, json);
    const text = await response.text();
    return { status: response.status, body: text ? JSON.parse(text) : undefined };
  }
  async function ok(route: string, json?: unknown) {
    const { status, body } = await send(route, json);
    if (status >= 300) throw new Error(`${route} gave ${status}: ${body.message}`);
    return body;
  }
  return {
    fetch,
    send,
    ok,
    /** As `status: message`. */
    refusal: (route: string, json?: unknown) => send(route, json).then((got) => `${got.status}: ${got.body?.message}`),
    thread: async (metadata = {}): Promise<string> => (await ok("POST /threads", { metadata })).thread_id,
    /** Runs to its end, and gives the run with its values. */
    async turn(thread: string, assistant_id: string, body: object) {
      const run = await ok(`POST /threads/${thread}/runs`, { assistant_id, ...body });
      return { ...run, values: await ok(`GET /threads/${thread}/runs/${run.run_id}/join`) };
    },
  };
}

/** Opens a thread's WebSocket as a browser does, with no headers of its own. */
export async function browserSocket(server: Server, thread: string, credential: string, origin?: string) {
  const protocols = [`tidemark.bearer.${Buffer.from(credential).toString("base64url")}`, "tidemark"];
  const socket = new WebSocket(`${server.url}/threads/${thread}/stream/events`, protocols, { origin });
  await once(socket, "open");
  async function command(method: string, params: object = {}) {
    socket.send(JSON.stringify({ id: 1, method, params }));
    return JSON.parse(String((await once(socket, "message"))[0]));
  }
  return { socket, command };
}

export function databaseOf({ dataArgs }: Server): string {
  return dataArgs[dataArgs.indexOf("--database-url") + 1] as string;
}

/** The tables that hold any of the texts, compressed or not, and "log" if a server has printed one. */
export async function placesOf(servers: Server[], ...texts: string[]): Promise<string[]> {
  const url = databaseOf(servers[0] as Server);
  const listing =
    "SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables WHERE schemaname LIKE 'tidemark%'";
  const tables = await queryOnce(url, listing);
  const results: Record<string, unknown>[][] = [];
  for (const { name } of tables) results.push(await queryOnce(url, `TABLE ${name}`));
  const readable = (value: unknown) => (Buffer.isBuffer(value) ? decompress(value) : JSON.stringify(value));
  const contents = [
    ...tables.map(({ name }, index) => [name, (results[index] ?? []).flatMap(Object.values).map(readable).join()]),
    ["log", servers.map(({ process: { output } }) => output.stdout + output.stderr).join()],
  ];
  return contents.filter(([, content]) => texts.some((text) => content.includes(text))).map(([place]) => place);
}
