// The schemas that the document names, so that generated clients have types for them. Any other is written out in place.

import type { z } from "zod";
import { AuditEntry, Pause, Sharing, User } from "../../client/wire/access.js";
import { Approval } from "../../client/wire/approvals.js";
import {
  Assistant,
  AssistantVersion,
  Drawing,
  Schemas,
  SelectedAssistant,
  Subgraphs,
} from "../../client/wire/assistants.js";
import { Product, Routine, Task } from "../../client/wire/company.js";
import { Cron, SelectedCron } from "../../client/wire/crons.js";
import { Count, Failure } from "../../client/wire/fields.js";
import { Operations, Replica, StorageSample } from "../../client/wire/operations.js";
import { Attempt, Outcome, Run, runOptions, SelectedRun } from "../../client/wire/runs.js";
import { Health, Info } from "../../client/wire/server.js";
import { Checkpoint, CheckpointAddress, Pin, StateChange, ThreadState } from "../../client/wire/state.js";
import { Report } from "../../client/wire/storage.js";
import { Item, ItemOrNull, Items, Namespaces } from "../../client/wire/store.js";
import { Reply } from "../../client/wire/streams.js";
import { PruneReport, SelectedThread, Thread } from "../../client/wire/threads.js";
import { Cost, Usage } from "../../client/wire/usage.js";
import { Restoration, Revocation, UserSummary } from "../../client/wire/users.js";
import { Webhook, WebhookSecret } from "../../client/wire/webhooks.js";
import { Folder, Workspace } from "../../client/wire/workspaces.js";

export const RESOURCES: Record<string, z.ZodType> = {
  RunOptions: runOptions,
  Assistant,
  AssistantVersion,
  SelectedAssistant,
  Thread,
  SelectedThread,
  ThreadState,
  CheckpointAddress,
  Checkpoint,
  StateChange,
  Pin,
  Run,
  SelectedRun,
  Outcome,
  Report,
  Reply,
  Workspace,
  Folder,
  Cron,
  SelectedCron,
  Approval,
  Product,
  Task,
  Routine,
  Webhook,
  Item,
  ItemOrNull,
  Items,
  Namespaces,
  Attempt,
  PruneReport,
  Drawing,
  Schemas,
  Subgraphs,
  Cost,
  Usage,
  UserSummary,
  Revocation,
  Restoration,
  WebhookSecret,
  User,
  Sharing,
  Pause,
  AuditEntry,
  Operations,
  Replica,
  StorageSample,
  Health,
  Info,
  Count,
  Error: Failure,
};
