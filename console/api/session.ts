// The caller's key or token, which lasts as long as the tab, and whether the server has refused it.
import { useSyncExternalStore } from "react";

const STORAGE_KEY = "tidemark.key";

export interface Session {
  key: string | null;
  refused: boolean;
}

let session: Session = { key: sessionStorage.getItem(STORAGE_KEY), refused: false };
const listeners = new Set<() => void>();

function change(next: Session): void {
  session = next;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function currentKey(): string | null {
  return session.key;
}

const isOurs = (name: string): boolean => name.startsWith("tidemark.");

/** With `null`, the drafts of messages go too. */
export function setKey(key: string | null): void {
  if (key === null) for (const name of Object.keys(sessionStorage).filter(isOurs)) sessionStorage.removeItem(name);
  else sessionStorage.setItem(STORAGE_KEY, key);
  change({ key, refused: key === null });
}

/** An answer to a request that had an earlier key says nothing about this one. */
export function noteRefusal(key: string | null): void {
  if (key === session.key && !session.refused) change({ key, refused: true });
}

export function useSession(): Session {
  return useSyncExternalStore(subscribe, () => session);
}
