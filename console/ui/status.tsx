import {
  CheckCircleIcon,
  ClockIcon,
  type Icon,
  PauseIcon,
  SkipIcon,
  SyncIcon,
  XCircleIcon,
} from "@primer/octicons-react";
import type { ReactNode } from "react";
import type { RunStatus } from "../../src/client/wire/runs";
import type { ThreadStatus } from "../../src/client/wire/threads";

export interface Look {
  label: string;
  tone: "success" | "accent" | "attention" | "danger" | "neutral" | "done";
  icon: Icon;
}

export const THREAD_LOOKS: Record<ThreadStatus, Look> = {
  busy: { label: "Running", tone: "accent", icon: SyncIcon },
  interrupted: { label: "Waiting for you", tone: "attention", icon: PauseIcon },
  idle: { label: "Idle", tone: "success", icon: CheckCircleIcon },
  error: { label: "Failed", tone: "danger", icon: XCircleIcon },
};

export const RUN_LOOKS: Record<RunStatus, Look> = {
  pending: { label: "Queued", tone: "neutral", icon: ClockIcon },
  running: THREAD_LOOKS.busy,
  success: { label: "Succeeded", tone: "success", icon: CheckCircleIcon },
  error: THREAD_LOOKS.error,
  timeout: { label: "Timed out", tone: "danger", icon: ClockIcon },
  interrupted: { label: "Stopped", tone: "neutral", icon: SkipIcon },
};

export function StatusPill({ look }: { look: Look }): ReactNode {
  return (
    <span className={`pill ${look.tone}`} role="status">
      <look.icon /> {look.label}
    </span>
  );
}

export function StatusIcon({ look }: { look: Look }): ReactNode {
  return (
    <span className={`toned ${look.tone}`} role="img" aria-label={look.label} title={look.label}>
      <look.icon />
    </span>
  );
}
