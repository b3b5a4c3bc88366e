import { existsSync } from "node:fs";
import { descendants } from "./processes.js";
import type { Server } from "./server.js";

/** Where the host finds a file that a program in one of the server's sandboxes has made. */
export function sandboxFile(server: Server, path: string): string | undefined {
  return descendants(server.process.child.pid)
    .map((pid) => `/proc/${pid}/root${path}`)
    .find(existsSync);
}

export function sandboxHas(server: Server, path: string): boolean {
  return sandboxFile(server, path) !== undefined;
}
