import { CheckIcon, SyncIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import type { Webhook } from "../../src/client/wire/webhooks";
import { api } from "../api/client";
import { POLL_MS, useApi } from "../api/queries";
import { usePageTitle } from "../shell/location";
import { ActionButton } from "../ui/action-button";
import { FormDialog } from "../ui/dialog";
import { count, shortId, Time } from "../ui/format";
import { PAGE_SIZE, Pager, usePage } from "../ui/pager";
import { Empty, Loaded } from "../ui/states";
import { SigningSecret } from "./signing-secret";

function Row({ call }: { call: Webhook }): ReactNode {
  const { run_id, webhook, status, tries, reason, given_up_at, expires_at } = call;
  const [deleting, setDeleting] = useState(false);
  // The rest of an address often is the receiver's secret.
  const receiver = URL.canParse(webhook) ? new URL(webhook).host : "This server's own routes";
  return (
    <li className="stack tight">
      <h2 className="row">
        <span className="clipped">{receiver}</span>
        {status === "sending" && <span className="label attention">Being sent again</span>}
      </h2>
      <p>{reason}</p>
      <p className="muted">
        Run {shortId(run_id)} · given up <Time at={given_up_at} /> after {count(tries, "try", "tries")} · kept until{" "}
        {new Date(expires_at).toLocaleDateString()}
      </p>
      <div className="row">
        <ActionButton act={() => api.webhooks.resend(run_id)}>
          <SyncIcon /> Send again
        </ActionButton>
        <button type="button" onClick={() => setDeleting(true)}>
          Delete
        </button>
      </div>
      {deleting && (
        <FormDialog
          title="Delete this webhook?"
          submit="Delete webhook"
          act={() => api.webhooks.delete(run_id)}
          onClose={() => setDeleting(false)}
        >
          <p>Its receiver will not hear that run {shortId(run_id)} ended.</p>
        </FormDialog>
      )}
    </li>
  );
}

export default function Webhooks(): ReactNode {
  usePageTitle("Webhooks");
  const page = usePage();
  const query = useApi(["webhooks", page], (api) => api.webhooks.list(page), { everyMs: POLL_MS });
  return (
    <div className="stack narrow">
      <div className="row">
        <h1 className="grow">Webhooks that were given up</h1>
        <SigningSecret />
      </div>
      <Loaded query={query}>
        {(calls) => (
          <>
            <div className="box">
              {calls.length === 0 ? (
                <Empty icon={CheckIcon} title="No webhook is waiting to be sent again" />
              ) : (
                <ul className="rows">
                  {calls.slice(0, PAGE_SIZE).map((call) => (
                    <Row key={call.run_id} call={call} />
                  ))}
                </ul>
              )}
            </div>
            <Pager found={calls.length} />
          </>
        )}
      </Loaded>
    </div>
  );
}
