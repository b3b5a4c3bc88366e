import { DownloadIcon } from "@primer/octicons-react";
import type { ReactNode } from "react";
import { download } from "../api/downloads";
import { useAction } from "../api/queries";
import { Dialog } from "./dialog";
import { Problem, Spinner } from "./states";

interface Props {
  /** Gets an idempotency key. */
  act(once: string): Promise<unknown>;
  className?: string;
  children: ReactNode;
}

/** A button that calls the server, and says why when that fails. It keeps the focus while it waits. */
export function ActionButton({ act, className, children }: Props): ReactNode {
  const { mutate, isPending, error, reset } = useAction((_, once) => act(once));
  return (
    <>
      <button type="button" className={className} aria-disabled={isPending} onClick={() => isPending || mutate()}>
        {isPending && <Spinner />}
        {children}
      </button>
      {error && (
        <Dialog title="That did not work" onClose={reset}>
          <Problem error={error} />
        </Dialog>
      )}
    </>
  );
}

export function DownloadButton({
  path,
  name,
  children,
}: {
  path: string;
  name: string;
  children: ReactNode;
}): ReactNode {
  return (
    <ActionButton act={() => download(path, name)}>
      <DownloadIcon />
      <span className="unseen">Download </span>
      {children}
    </ActionButton>
  );
}
