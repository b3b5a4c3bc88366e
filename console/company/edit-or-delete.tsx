import { PencilIcon, TrashIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { FormDialog } from "../ui/dialog";

type Fields = Record<string, string>;

interface Props<Saved> {
  noun: "product" | "task" | "routine";
  name: string;
  id: string;
  /** The client's calls for this kind of thing. */
  calls: { update(id: string, changes: object): Promise<unknown>; delete(id: string): Promise<void> };
  saved: Saved;
  form(saved: Saved): ReactNode;
  /** What to send, where that is not just the fields that were changed. */
  toBody?(changed: Fields, all: Fields): object;
  /** What deleting it does. */
  warning: string;
  /** Where to go once it is deleted. */
  parent?: string;
}

/** Only changed fields are sent, so that what a manager or a colleague writes to the others meanwhile stays. */
export function EditOrDelete<Saved extends Record<string, unknown>>(props: Props<Saved>): ReactNode {
  const { noun, name, id, calls, saved, form, toBody, warning, parent } = props;
  const [opened, setOpened] = useState<Saved>();
  const [deleting, setDeleting] = useState(false);
  const [, navigate] = useLocation();

  function save(all: Fields): Promise<unknown> {
    const changed = Object.fromEntries(Object.entries(all).filter(([key, text]) => text !== (opened?.[key] ?? "")));
    return calls.update(id, toBody?.(changed, all) ?? changed);
  }
  async function remove(): Promise<void> {
    await calls.delete(id);
    if (parent) navigate(parent, { replace: true });
  }
  const named = (verb: string): object => ({ "aria-label": `${verb} this ${noun}`, title: `${verb} this ${noun}` });
  return (
    <>
      <button type="button" className="icon" {...named("Edit")} onClick={() => setOpened(saved)}>
        <PencilIcon />
      </button>
      <button type="button" className="icon danger" {...named("Delete")} onClick={() => setDeleting(true)}>
        <TrashIcon />
      </button>
      {opened && (
        <FormDialog title={`Edit ${noun}`} submit={`Save ${noun}`} act={save} onClose={() => setOpened(undefined)}>
          {form(opened)}
        </FormDialog>
      )}
      {deleting && (
        <FormDialog
          title={`Delete “${name}”?`}
          submit={`Delete ${noun}`}
          act={remove}
          onClose={() => setDeleting(false)}
        >
          <p>{warning}</p>
        </FormDialog>
      )}
    </>
  );
}
