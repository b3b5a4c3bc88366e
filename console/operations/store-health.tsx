import type { ReactNode } from "react";
import type { Operations } from "../../src/client/wire/operations";
import { bytes, count, Time } from "../ui/format";

/** What is wrong with the checkpoint store, if anything is. */
export function StoreAlerts({ storage: { hold, verification } }: { storage: Operations["storage"] }): ReactNode {
  const { damaged_objects, damaged_threads } = verification;
  return (
    <>
      {hold && (
        <p className="flash attention" role="alert">
          <span>
            {hold.message.split("`").map((part, index) => (index % 2 ? <code key={part}>{part}</code> : part))} Noticed{" "}
            <Time at={hold.since} />.
          </span>
        </p>
      )}
      {damaged_objects > 0 && (
        <p className="flash danger" role="alert">
          <span>
            Damaged or missing: {count(damaged_objects, "stored object")}, used by {count(damaged_threads, "thread")}.{" "}
            <code>tidemark verify</code> names the checkpoints.
          </span>
        </p>
      )}
    </>
  );
}

export function VerificationProgress({ storage: { verification } }: { storage: Operations["storage"] }): ReactNode {
  const { bytes_per_second, verified_bytes, pending_bytes, damaged_objects, repairs } = verification;
  const progress = `${bytes(verified_bytes)} of ${bytes(verified_bytes + pending_bytes)} checked`;
  return (
    <p className="padded muted small">
      Background verification: {bytes_per_second > 0 ? `${progress}, at up to ${bytes(bytes_per_second)}/s` : "off"} ·{" "}
      {count(damaged_objects, "damaged object")} · {count(repairs, "repair")}
    </p>
  );
}
