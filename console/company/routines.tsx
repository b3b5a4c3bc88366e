import { ClockIcon, PencilIcon, PlayIcon, PlusIcon, TrashIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { api } from "../api/http";
import { agentName } from "../api/queries";
import type { Routine } from "../api/types";
import { ActionButton } from "../ui/action-button";
import { FormDialog } from "../ui/dialog";
import { Time } from "../ui/format";
import { Empty } from "../ui/states";
import { RUN_LOOKS, StatusIcon } from "../ui/status";
import { ExecutorField } from "./products";

function Fields({ routine }: { routine?: Routine }): ReactNode {
  const timezone = routine?.cron ? (routine.timezone ?? "UTC") : Intl.DateTimeFormat().resolvedOptions().timeZone;
  return (
    <>
      <label>
        Name <input name="name" required maxLength={200} defaultValue={routine?.name} />
      </label>
      <ExecutorField label="Who runs it" managers current={routine?.executor} />
      <label>
        Instructions <textarea name="instructions" required defaultValue={routine?.instructions} />
      </label>
      <label>
        Schedule <input name="cron" className="mono" placeholder="0 2 * * *" defaultValue={routine?.cron ?? ""} />
        <span className="hint">A cron expression. With none, it runs on demand.</span>
      </label>
      <label>
        Time zone <input name="timezone" required defaultValue={timezone} />
      </label>
    </>
  );
}

function Changes({ routine }: { routine: Routine }): ReactNode {
  const [open, setOpen] = useState<"edit" | "delete">();
  const path = `/company/routines/${routine.routine_id}`;
  const close = (): void => setOpen(undefined);
  const save = (fields: Record<string, string>): Promise<unknown> =>
    api(path, { method: "PATCH", body: { ...fields, ...(!fields.cron && { cron: null, timezone: null }) } });
  return (
    <>
      <button type="button" className="icon" aria-label="Edit" title="Edit" onClick={() => setOpen("edit")}>
        <PencilIcon />
      </button>
      <button
        type="button"
        className="icon danger"
        aria-label="Delete"
        title="Delete"
        onClick={() => setOpen("delete")}
      >
        <TrashIcon />
      </button>
      {open === "edit" && (
        <FormDialog title="Edit routine" submit="Save routine" act={save} onClose={close}>
          <Fields routine={routine} />
        </FormDialog>
      )}
      {open === "delete" && (
        <FormDialog
          title={`Delete ${routine.name}?`}
          submit="Delete routine"
          act={() => api(path, { method: "DELETE" })}
          onClose={close}
        >
          <p>It will not run again. The threads of its runs stay.</p>
        </FormDialog>
      )}
    </>
  );
}

function Row({ routine }: { routine: Routine }): ReactNode {
  const { routine_id, name, executor, instructions, cron, timezone, paused, next_run_date, last_run } = routine;
  const call = (verb: string): Promise<unknown> => api(`/company/routines/${routine_id}/${verb}`, { method: "POST" });
  return (
    <li className="routine">
      <div>
        <h2 className="row">
          {name} <span className="label">{agentName(executor)}</span>
          {paused && <span className="label attention">Paused</span>}
        </h2>
        <p className="muted clamped">{instructions}</p>
      </div>
      <dl>
        <div>
          <dt>Schedule</dt>
          <dd>
            {cron ? (
              <>
                <span className="mono">{cron}</span> {timezone ?? "UTC"}
              </>
            ) : (
              "On demand"
            )}
          </dd>
        </div>
        <div>
          <dt>Next run</dt>
          <dd>{next_run_date && !paused ? <Time at={next_run_date} /> : "None"}</dd>
        </div>
        <div>
          <dt>Last run</dt>
          <dd>
            {last_run ? (
              <Link href={`/threads/${last_run.thread_id}`}>
                <StatusIcon look={RUN_LOOKS[last_run.status]} /> <Time at={last_run.created_at} />
              </Link>
            ) : (
              "Never"
            )}
          </dd>
        </div>
      </dl>
      <div className="row">
        <ActionButton act={() => call("trigger")}>
          <PlayIcon /> Run now
        </ActionButton>
        {cron && (
          <ActionButton act={() => call(paused ? "resume" : "pause")}>{paused ? "Resume" : "Pause"}</ActionButton>
        )}
        <Changes routine={routine} />
      </div>
    </li>
  );
}

export function Routines({ productId, routines }: { productId: string; routines: Routine[] }): ReactNode {
  const [adding, setAdding] = useState(false);
  const create = ({ cron, timezone, ...fields }: Record<string, string>): Promise<unknown> =>
    api("/company/routines", { body: { ...fields, product_id: productId, ...(cron && { cron, timezone }) } });
  return (
    <>
      <div className="row">
        <p className="muted grow">
          A routine gives its instructions to an agent or a manager, on a new thread each time.
        </p>
        <button type="button" className="primary" onClick={() => setAdding(true)}>
          <PlusIcon /> New routine
        </button>
      </div>
      <div className="box">
        {routines.length === 0 ? (
          <Empty icon={ClockIcon} title="No routines yet" />
        ) : (
          <ul className="rows">
            {routines.map((routine) => (
              <Row key={routine.routine_id} routine={routine} />
            ))}
          </ul>
        )}
      </div>
      {adding && (
        <FormDialog title="New routine" submit="Create routine" act={create} onClose={() => setAdding(false)}>
          <Fields />
        </FormDialog>
      )}
    </>
  );
}
