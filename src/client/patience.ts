// Carrying on while a server is restarted, or its run is taken over.
import { CheckpointDamaged, TidemarkError } from "../platform/errors.js";
import { retry } from "../platform/lifecycle/retry.js";
import type { ApiClient } from "./client.js";
import { ServerUnreachable } from "./errors.js";

const RECONNECT_MS = 120_000;

function mayPass(error: unknown): boolean {
  return error instanceof TidemarkError && error.kind === "unavailable" && !(error instanceof CheckpointDamaged);
}

/** Repeats a call while its server is away. The call must be safe to repeat. */
export function patiently<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return retry(call, { when: mayPass, forMs: RECONNECT_MS, signal });
}

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
export function newId(): string {
  const digit = (place: string): string => {
    const [random = 0] = crypto.getRandomValues(new Uint8Array(1));
    return (place === "x" ? random % 16 : 8 + (random % 4)).toString(16);
  };
  return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, digit);
}

/** Creates something once. If the reply is lost, it asks again until the server is back. */
export function createOnce<T>(client: ApiClient, create: (client: ApiClient) => Promise<T>): Promise<T> {
  const keyed = client.with({ once: newId() });
  return create(keyed).catch((error) => {
    if (error instanceof ServerUnreachable && error.cutOff) return patiently(() => create(keyed));
    throw error;
  });
}
