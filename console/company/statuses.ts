import { CheckCircleIcon, EyeIcon, IssueDraftIcon, IssueOpenedIcon, SkipIcon, SyncIcon } from "@primer/octicons-react";
import type { TaskStatus } from "../../src/client/wire/company";
import type { Look } from "../ui/status";

export const TASK_LOOKS: Record<TaskStatus, Look> = {
  backlog: { label: "Backlog", tone: "neutral", icon: IssueDraftIcon },
  ready: { label: "Ready", tone: "success", icon: IssueOpenedIcon },
  in_progress: { label: "In progress", tone: "accent", icon: SyncIcon },
  in_review: { label: "In review", tone: "attention", icon: EyeIcon },
  done: { label: "Done", tone: "done", icon: CheckCircleIcon },
  cancelled: { label: "Cancelled", tone: "neutral", icon: SkipIcon },
};

export const TASK_STATUSES = Object.keys(TASK_LOOKS) as TaskStatus[];
