import type { Client } from "@langchain/langgraph-sdk";
import { isJsonObject } from "../../src/platform/json.js";
import { SCENARIOS, type See } from "./scenarios.js";

const ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b/g;
const TIME = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)$/;

export interface Difference {
  /** The scenario, the observation and the place in it, such as `runs/create.kwargs.input`. */
  path: string;
  peer: unknown;
  ours: unknown;
}

/** Plays a scenario, and returns what it saw as JSON. */
export async function play(scenario: string, client: Client): Promise<Record<string, unknown>> {
  const seen: Record<string, unknown> = {};
  const see = async (name: string, outcome: Promise<unknown> | AsyncIterable<{ event: string; data: unknown }>) => {
    if (Symbol.asyncIterator in outcome) {
      const frames = [];
      for await (const { event, data } of outcome) frames.push({ event, data });
      seen[name] = frames;
    } else {
      seen[name] = await outcome.catch((error) => (error.status ? `HTTP ${error.status}` : Promise.reject(error)));
    }
    return seen[name];
  };
  await SCENARIOS[scenario](client, see as See);
  return JSON.parse(JSON.stringify(seen));
}

/** Times are all alike. Ids may differ, but one of the peer's must stand for the same one of ours throughout. */
export function differences(scenario: string, peerSaw: object, weSaw: object): Difference[] {
  const ourIds = new Map<string, string>();
  function sameText(peer: string, ours: string): boolean {
    if (TIME.test(peer) && TIME.test(ours)) return true;
    if (peer.replace(ID, "<id>") !== ours.replace(ID, "<id>")) return false;
    const found = ours.match(ID) ?? [];
    return (peer.match(ID) ?? []).every((id, index) => {
      if (!ourIds.has(id)) ourIds.set(id, found[index]);
      return ourIds.get(id) === found[index];
    });
  }
  const byKey = (value: object) => new Map(Object.entries(value).map(([key, item]) => [key.replace(ID, "<id>"), item]));
  function compare(path: string, peer: unknown, ours: unknown): Difference[] {
    const lists = Array.isArray(peer) && Array.isArray(ours) && peer.length === ours.length;
    if (lists || (isJsonObject(peer) && isJsonObject(ours))) {
      const [theirs, mine] = [byKey(peer), byKey(ours)];
      const keys = [...new Set([...theirs.keys(), ...mine.keys()])];
      return keys.flatMap((key) =>
        compare(`${path}${path.endsWith("/") ? "" : "."}${key}`, theirs.get(key), mine.get(key)),
      );
    }
    const same = typeof peer === "string" && typeof ours === "string" ? sameText(peer, ours) : peer === ours;
    return same ? [] : [{ path, peer, ours }];
  }
  return compare(`${scenario}/`, peerSaw, weSaw);
}
