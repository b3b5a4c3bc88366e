import { type ReactNode, useState } from "react";
import { api } from "../api/client";
import { useApi } from "../api/queries";
import { FormDialog } from "../ui/dialog";
import { Loaded } from "../ui/states";

function Secret(): ReactNode {
  return (
    <Loaded query={useApi(["secret"], (api) => api.webhooks.secret())}>
      {({ secret, previous_expires_at }) => (
        <>
          <pre>{secret}</pre>
          {previous_expires_at && (
            <p className="muted">The one before signs too until {new Date(previous_expires_at).toLocaleString()}.</p>
          )}
        </>
      )}
    </Loaded>
  );
}

/** The secret is fetched only when it is asked for. */
export function SigningSecret(): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        Signing secret
      </button>
      {open && (
        <FormDialog
          title="Your signing secret"
          submit="Replace secret"
          act={() => api.webhooks.rotate()}
          onClose={() => setOpen(false)}
        >
          <p>Your receivers check each call with it. When you replace it, the old one signs too for a day.</p>
          <Secret />
        </FormDialog>
      )}
    </>
  );
}
