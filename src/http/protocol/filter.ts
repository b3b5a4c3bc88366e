import type { Filter } from "../../client/wire/protocol.js";
import type { ProtocolEvent } from "./events.js";

/** The log's names for the channels. */
export function loggedChannels({ channels }: Filter): string[] {
  return channels.flatMap((name) => {
    if (name === "input") return ["input.requested", "input.answered"];
    return name.startsWith("custom:") ? "custom" : name;
  });
}

/** Clients keep such a subscription beside their main one, to follow runs and interrupts. */
export function watchesOnly({ channels }: Filter): boolean {
  return channels.every((name) => name === "lifecycle" || name === "input");
}

/** `name` stands for every `name:<id>`. */
function startsWith(path: string[], prefix: string[]): boolean {
  return prefix.every((segment, index) => segment === path[index] || segment === path[index]?.split(":")[0]);
}

export function matches(
  { channels, namespaces, depth = Infinity }: Filter,
  { method, params }: ProtocolEvent,
): boolean {
  const named = method === "custom" && channels.includes(`custom:${(params.data as { name?: string }).name}`);
  if (!named && !channels.includes(method.startsWith("input.") ? "input" : method)) return false;
  // As in the clients, `depth` counts from a namespace, and means nothing without one.
  if (!namespaces?.length) return true;
  const path = params.namespace;
  return namespaces.some((prefix) => startsWith(path, prefix) && path.length - prefix.length <= depth);
}
