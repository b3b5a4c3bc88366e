import { ChevronRightIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";

/** Its contents are drawn only while it is open. */
export function Fold({ summary, children }: { summary: ReactNode; children: ReactNode }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details
      className="fold"
      onToggle={(event) => event.target === event.currentTarget && setOpen(event.currentTarget.open)}
    >
      <summary>
        <ChevronRightIcon className="chevron" />
        {summary}
      </summary>
      {open && children}
    </details>
  );
}
