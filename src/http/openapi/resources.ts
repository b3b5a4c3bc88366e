// What the API answers with. Nothing parses with these: the fuzzer checks real answers against them.
import { z } from "zod";
import { MISSED_POLICIES, OVERLAP_POLICIES } from "../../engine/crons/rows.js";
import { MULTITASK_STRATEGIES, RUN_STATUSES } from "../../engine/runs/rows.js";
import { THREAD_STATUSES } from "../../engine/threads/search.js";
import { GIVEN_UP_STATUSES } from "../../engine/webhooks/given-up.js";
import { TASK_STATUSES } from "../../workflows/company/task-rows.js";
import { id, jsonObject as object } from "../requests.js";
import { count, Failure, text, time } from "./fields.js";
import { SERVER_RESOURCES } from "./server-resources.js";

const times = { created_at: time, updated_at: time };

const AssistantVersion = z.object({
  assistant_id: id,
  graph_id: text,
  name: text,
  description: text.nullable(),
  version: count,
  config: object,
  context: object,
  metadata: object,
  created_at: time,
});
const Assistant = AssistantVersion.extend(times);

const Thread = z.object({
  thread_id: id,
  status: z.enum(THREAD_STATUSES),
  metadata: object,
  ...times,
  state_updated_at: time,
  values: z.unknown().describe("The state at the thread's head."),
  interrupts: z.record(text, z.array(object)).describe("What waits for an answer, by task."),
  config: object,
  context: object.optional(),
  error: Failure.nullish(),
  ttl: z.object({ strategy: text, ttl_minutes: z.number(), expires_at: time }).optional(),
});

const CheckpointAddress = z.object({ thread_id: id, checkpoint_ns: text, checkpoint_id: text.nullable() });
const ThreadState = z.object({
  values: z.unknown(),
  next: z.array(text),
  metadata: object,
  created_at: time.nullable(),
  tasks: z.array(z.object({ id: text, name: text, interrupts: z.array(object) })),
  checkpoint: CheckpointAddress,
  parent_checkpoint: CheckpointAddress.nullable(),
});
const Checkpoint = z.object({
  checkpoint_id: id,
  parent_id: id.nullable(),
  run_id: id.nullable(),
  kind: text,
  created_at: time,
  current: z.boolean(),
  pinned: z.boolean(),
  files_removed: z.boolean(),
  event_seq: count,
  added_size: count.nullable(),
  skipped_count: count.optional().describe("How many paths it left out. Only while it has files."),
});

const Run = z.object({
  run_id: id,
  thread_id: id,
  assistant_id: id,
  status: z.enum(RUN_STATUSES),
  metadata: object,
  multitask_strategy: z.enum(MULTITASK_STRATEGIES),
  attempt: count,
  cancel_reason: text.nullable(),
  started_by: text.optional().describe("The user, on a server with accounts."),
  kwargs: object.describe("What was asked of it."),
  ...times,
  started_at: time.nullable(),
  ended_at: time.nullable(),
  checkpoint_id: id.nullable(),
  error: Failure.nullable(),
  usage: object,
  model: text.nullable(),
  harness: z.object({ name: text, version: text.optional() }).nullable(),
});

const Workspace = z.object({
  checkpoint_id: id,
  thread_id: id,
  run_id: id,
  partial: z.boolean(),
  pinned: z.boolean(),
  created_at: time,
  repository: object.nullable(),
  size: count,
  stored_size: count,
  entries: count,
  skipped: z.array(object),
  skipped_count: count,
});
const Folder = z.object({
  path: text,
  entries: z.array(z.object({ path: text, name: text, type: text, size: count, target: text.optional() })),
  next: text.nullable().describe("Pass it as `after` for the next page."),
});

const schedule = { timezone: text.nullable(), next_run_date: time.nullable(), last_tick: object.nullable(), ...times };
const Cron = z.object({
  cron_id: id,
  assistant_id: text,
  thread_id: id.nullable(),
  user_id: text,
  schedule: text,
  ...schedule,
  end_time: time.nullable(),
  enabled: z.boolean(),
  metadata: object,
  payload: object,
  on_overlap: z.enum(OVERLAP_POLICIES),
  on_missed: z.enum(MISSED_POLICIES),
});

const Webhook = z.object({
  run_id: id,
  thread_id: id,
  assistant_id: id,
  run_status: text,
  webhook: text.describe("The address."),
  status: z.enum(GIVEN_UP_STATUSES),
  tries: count,
  reason: text.describe("Why the last try failed."),
  given_up_at: time,
  expires_at: time,
});

const Item = z.object({ namespace: z.array(text), key: text, value: object, ...times, score: z.number().nullish() });

const Approval = z.object({
  thread_id: id,
  interrupt_id: text,
  graph_id: text,
  status: z.enum(["pending", "decided", "expired"]),
  request: object,
  requested_at: time,
  expires_at: time.nullable(),
  run_id: id.nullable(),
  decisions: z.array(object).nullable(),
  decided_by: text.nullable(),
  decided_at: time.nullable(),
});

const Product = z.object({
  id: text,
  product_id: text,
  name: text,
  purpose: text,
  executor: text.nullable(),
  status_note: text,
  task_counts: z.record(text, count),
  ...times,
});
const Task = z.object({
  task_id: id,
  product_id: text,
  title: text,
  description: text,
  status: z.enum(TASK_STATUSES),
  proposed_by: object.nullable(),
  thread_id: id.nullable(),
  run_id: id.nullable(),
  checkpoint_id: id.nullable(),
  patch_url: text.nullable(),
  error: Failure.nullable(),
  ...times,
});
const Routine = z.object({
  routine_id: id,
  product_id: text,
  name: text,
  executor: text,
  instructions: text,
  cron: text.nullable(),
  paused: z.boolean(),
  last_run: object.nullable(),
  ...schedule,
});

const jsonSchema = object.nullish().describe("A JSON Schema, if the agent declares one.");

const selected = (schema: z.ZodObject): z.ZodType =>
  schema.partial().describe("It has the fields that `select` names, or all.");

export const RESOURCES = {
  Assistant,
  AssistantVersion,
  SelectedAssistant: selected(Assistant),
  Thread,
  SelectedThread: selected(Thread),
  ThreadState,
  CheckpointAddress,
  Checkpoint,
  StateChange: z.object({ checkpoint: CheckpointAddress }),
  Pin: z.object({ checkpoint_id: id, pinned: z.boolean() }),
  Run,
  SelectedRun: selected(Run),
  Outcome: z.unknown().describe("The run's values, with `__interrupt__` if it paused, or else `{__error__}`."),
  Report: object.describe("Newlines come first while the work goes on. A failure is `{__error__}`."),
  Reply: z.object({ type: z.enum(["success", "error"]), id: count.nullable(), result: object.optional() }),
  Workspace,
  Folder,
  Cron,
  SelectedCron: selected(Cron),
  Approval,
  Product,
  Task,
  Routine,
  Webhook,
  Item,
  ItemOrNull: Item.nullable(),
  Items: z.object({ items: z.array(Item) }),
  Namespaces: z.object({ namespaces: z.array(z.array(text)) }),
  Attempt: z.object({ attempt: count, started_at: time, after_message_id: text.nullable() }),
  PruneReport: z.object({ pruned_count: count, skipped: z.array(Failure.extend({ thread_id: id })).optional() }),
  Drawing: z.object({ nodes: z.array(object), edges: z.array(object) }),
  Schemas: z.object({
    graph_id: text,
    input_schema: jsonSchema,
    output_schema: jsonSchema,
    state_schema: jsonSchema,
    config_schema: jsonSchema,
    context_schema: jsonSchema,
  }),
  Subgraphs: z.record(text, object).describe("The schemas of each subgraph, by its namespace."),
  ...SERVER_RESOURCES,
  Count: z.int().min(0),
  Error: Failure,
};

export type ResourceName = keyof typeof RESOURCES;
