import { type ReactNode, useState } from "react";
import type { UserSummary } from "../../src/client/wire/users";
import { api } from "../api/client";
import { useApi, useMe } from "../api/queries";
import { FormDialog } from "../ui/dialog";
import { count, Time } from "../ui/format";
import { PAGE_SIZE, Pager, usePage } from "../ui/pager";
import { Loaded } from "../ui/states";

const REFRESH_MS = 10_000;

interface Change {
  action: "revoke" | "restore";
  /** Absent when the name is still to be typed. */
  user?: string;
}

function Confirmation({ action, user, onClose }: Change & { onClose(): void }): ReactNode {
  if (action === "restore") {
    const act = (): Promise<unknown> => api.users.restore(user ?? "");
    return (
      <FormDialog title={`Restore ${user}?`} submit="Restore access" act={act} onClose={onClose}>
        <p>They can sign in again, and the crons and routines that were paused go on.</p>
      </FormDialog>
    );
  }
  return (
    <FormDialog
      title={`Revoke ${user ?? "a user"}?`}
      submit="Revoke access"
      act={({ name = "", reason }) => api.users.revoke(user ?? name, reason)}
      onClose={onClose}
    >
      <p>They are signed out, their runs stop with the work kept, and their crons and routines pause.</p>
      {user === undefined && (
        <label>
          User
          <input name="name" required maxLength={255} />
        </label>
      )}
      <label>
        Reason
        <input name="reason" maxLength={1000} />
      </label>
    </FormDialog>
  );
}

function Row({ summary, onChange }: { summary: UserSummary; onChange?(change: Change): void }): ReactNode {
  const { user, keys, threads, crons, revoked_at, revoked_by, reason } = summary;
  return (
    <li className="row">
      <div className="grow">
        <strong>{user}</strong>
        <p className="muted small">
          {count(keys.length, "key")} · {count(threads, "thread")} · {count(crons, "active cron")}
          {revoked_at && (
            <>
              {" "}
              · revoked by {revoked_by} <Time at={revoked_at} /> {reason && `· ${reason}`}
            </>
          )}
        </p>
      </div>
      {revoked_at && <span className="label danger">Revoked</span>}
      {onChange && (
        <button type="button" onClick={() => onChange({ action: revoked_at ? "restore" : "revoke", user })}>
          {revoked_at ? "Restore" : "Revoke"} <span className="unseen">{user}</span>
        </button>
      )}
    </li>
  );
}

export function Users(): ReactNode {
  const [change, setChange] = useState<Change>();
  const me = useMe();
  const page = usePage();
  const query = useApi(["users", page], (api) => api.users.list(page), { everyMs: REFRESH_MS });
  return (
    <section className="box">
      <div className="box-head">
        <h2 className="grow">Users</h2>
        <button type="button" onClick={() => setChange({ action: "revoke" })}>
          Revoke by name
        </button>
      </div>
      <Loaded query={query}>
        {(users) => (
          <>
            <ul className="rows">
              {users.slice(0, PAGE_SIZE).map((summary) => {
                const fixed = summary.user === "local" || summary.user === me?.user;
                return <Row key={summary.user} summary={summary} onChange={fixed ? undefined : setChange} />;
              })}
            </ul>
            <Pager found={users.length} />
          </>
        )}
      </Loaded>
      {change && <Confirmation {...change} onClose={() => setChange(undefined)} />}
    </section>
  );
}
