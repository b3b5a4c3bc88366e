// Who a bubblewrap agent is on the host. Under an ordinary user's server it is that user. Under root it must not be.
import { readFileSync } from "node:fs";

/** In a range that distributions give to no account, and that a container's 65,536 ids still include. */
const UNUSED_ID = 65_530;

export interface HostUser {
  uid: number;
  gid: number;
}

/** The nearest id to the unused one that this user namespace has, apart from root's. */
function spareId(map: "uid_map" | "gid_map"): number | undefined {
  const ranges = [...readFileSync(`/proc/self/${map}`, "utf8").matchAll(/^\s*(\d+)\s+\d+\s+(\d+)/gm)];
  const ids = ranges.map(([, first, count]) =>
    Math.max(Number(first), Math.min(UNUSED_ID, Number(first) + Number(count) - 1)),
  );
  return ids.filter((id) => id > 0).sort((a, b) => Math.abs(a - UNUSED_ID) - Math.abs(b - UNUSED_ID))[0];
}

/** `undefined` when agents are the server's own user: it is not root, or its user namespace has nobody else. */
export function separateUser(): HostUser | undefined {
  if (process.geteuid?.() !== 0) return undefined;
  const [uid, gid] = [spareId("uid_map"), spareId("gid_map")];
  return uid === undefined || gid === undefined ? undefined : { uid, gid };
}
