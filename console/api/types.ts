// The API's answers. Where the server has a type for one, it is that type. No code of the server's is imported.

import type { ApprovalRecord } from "../../src/agents/coding/approvals/inbox";
import type { ActionRequest, Decision } from "../../src/client/wire/approvals";
import type * as products from "../../src/workflows/company/products";
import type * as routines from "../../src/workflows/company/routine-rows";
import type * as tasks from "../../src/workflows/company/task-rows";
import type { OperationsReport } from "../../src/workflows/operations/operations";
import type * as replicas from "../../src/workflows/operations/replicas";
import type { StorageSample } from "../../src/workflows/operations/storage-samples";

/** As it arrives in JSON. */
type Sent<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Sent<T[Key]> } : T;

export type { Decision };
export type Approval = Sent<ApprovalRecord>;
export type TaskStatus = import("../../src/client/wire/company").TaskStatus;
export type Task = Sent<tasks.Task>;
export type Product = Sent<products.Product> & { task_counts: Partial<Record<TaskStatus, number>> };
export type Routine = Sent<routines.Routine>;
export type Report = Sent<OperationsReport>;
export type Replica = Sent<replicas.Replica>;
export type Sample = Sent<StorageSample>;

export type Json = Record<string, unknown>;

export interface Assistant {
  assistant_id: string;
  graph_id: string;
  name: string;
  description: string | null;
}

export interface Interrupt {
  id: string;
  value: unknown;
}

export interface Thread {
  thread_id: string;
  status: "idle" | "busy" | "interrupted" | "error";
  metadata: { title?: unknown; graph_id?: string; assistant_id?: string; forked_from?: { thread_id: string } };
  created_at: string;
  updated_at: string;
  state_updated_at: string;
  /** By task. Only when it is selected. */
  interrupts?: Record<string, Interrupt[]>;
}

export interface ToolCall {
  id?: string;
  name: string;
  args: unknown;
}

export interface Message {
  id?: string;
  type?: string;
  role?: string;
  content?: unknown;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
  status?: string;
  additional_kwargs?: { reasoning_content?: unknown };
}

export type Values = Json & { messages?: unknown; repository?: { url: string; branch: string | null; commit: string } };

export interface State {
  values: Values | null;
  next: string[];
  tasks: { name: string; interrupts: Interrupt[] }[];
  checkpoint: { checkpoint_id: string | null };
}

export type Usage = Partial<Record<string, number>>;
export type RunStatus = "pending" | "running" | "success" | "error" | "timeout" | "interrupted";

export interface Run {
  run_id: string;
  thread_id: string;
  assistant_id: string;
  status: RunStatus;
  metadata: Json;
  checkpoint_id: string | null;
  cancel_reason: string | null;
  attempt: number;
  started_by?: string;
  kwargs: { input?: Values | null; command?: unknown };
  error: { error: string; message: string } | null;
  usage: Usage;
  model: string | null;
  harness: { name: string } | null;
  created_at: string;
  started_at: string | null;
  ended_at: string | null;
}

export interface Checkpoint {
  checkpoint_id: string;
  parent_id: string | null;
  run_id: string | null;
  kind: "origin" | "setup" | "step" | "turn" | "paused" | "partial";
  current: boolean;
  pinned: boolean;
  files_removed: boolean;
  added_size: number | null;
  /** Only while it has files. */
  size?: number;
  entries?: number;
  skipped_count?: number;
  created_at: string;
}

/** A graph may ask in this shape too, with less in it. */
export type Action = Omit<ActionRequest, "description" | "toolCallId"> & { toolCallId?: string };

export interface ApprovalRequest {
  actionRequests: Action[];
  reviewConfigs?: { actionName: string; allowedDecisions: string[] }[];
}
