// The parts of the API's answers that the console reads.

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
  status: RunStatus;
  attempt: number;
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
  created_at: string;
}

export interface Action {
  name: string;
  args: Json;
  subagent?: string;
  question?: boolean;
  outcomeUnknown?: boolean;
}

export interface ApprovalRequest {
  actionRequests: Action[];
  reviewConfigs?: { actionName: string; allowedDecisions: string[] }[];
}

export type Decision =
  | { type: "approve" }
  | { type: "edit"; editedAction: { name: string; args: Json } }
  | { type: "reject" | "respond"; message?: string };

export interface Approval {
  thread_id: string;
  interrupt_id: string;
  graph_id: string;
  status: "pending" | "decided" | "expired";
  request: ApprovalRequest;
  expires_at: string | null;
  decisions: Decision[] | null;
  decided_by: string | null;
  decided_at: string | null;
  run_id: string | null;
  outcomes: string[];
}

export type TaskStatus = "backlog" | "ready" | "in_progress" | "in_review" | "done" | "cancelled";

export interface Product {
  product_id: string;
  name: string;
  purpose: string;
  executor: string | null;
  status_note: string;
  task_counts: Partial<Record<TaskStatus, number>>;
}

export interface Task {
  task_id: string;
  product_id: string;
  title: string;
  description: string;
  status: TaskStatus;
  proposed_by: { manager: string; thread_id: string } | null;
  thread_id: string | null;
  checkpoint_id: string | null;
  error: { message: string } | null;
  updated_at: string;
}

export interface Routine {
  routine_id: string;
  name: string;
  executor: string;
  instructions: string;
  cron: string | null;
  timezone: string | null;
  paused: boolean;
  next_run_date: string | null;
  last_run: { thread_id: string; status: RunStatus; created_at: string } | null;
}
