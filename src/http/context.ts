import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import type { ApprovalInbox } from "../agents/coding/approvals/inbox.js";
import type { Bundles } from "../agents/coding/bundles.js";
import type { CheckCommands } from "../agents/coding/check-commands.js";
import type { CollectionReport, VerifyReport } from "../client/wire/storage.js";
import type { AuditLog } from "../engine/access/audit.js";
import type { Ask, Session } from "../engine/access/handlers.js";
import type { Revocations } from "../engine/access/revocations.js";
import type { RevokedUsers } from "../engine/access/revoked-users.js";
import type { Shares } from "../engine/access/shares.js";
import type { Users } from "../engine/access/users.js";
import type { Assistants } from "../engine/assistants/assistants.js";
import type { Crons } from "../engine/crons/crons.js";
import type { Replays } from "../engine/events/replays.js";
import type { ThreadLog } from "../engine/events/thread-log.js";
import type { LimitSettings } from "../engine/limits/settings.js";
import type { Memory } from "../engine/memory/memory.js";
import type { Pauses } from "../engine/queue/pauses.js";
import type { Admission } from "../engine/runs/admission.js";
import type { Agent } from "../engine/runs/agent.js";
import type { Cancellation } from "../engine/runs/cancellation.js";
import type { Runs } from "../engine/runs/runs.js";
import type { StatelessRuns } from "../engine/runs/stateless.js";
import type { Branching } from "../engine/threads/branching.js";
import type { Pruning } from "../engine/threads/pruning.js";
import type { StateEdits } from "../engine/threads/state-edits.js";
import type { ThreadStates } from "../engine/threads/states.js";
import type { Threads } from "../engine/threads/threads.js";
import type { UsageReports } from "../engine/usage/reports.js";
import type { Webhooks } from "../engine/webhooks/webhooks.js";
import type { CommandPermit } from "../engine/workspaces/command-permits.js";
import type { Workspaces } from "../engine/workspaces/workspaces.js";
import type { Receipts } from "../platform/db/receipts.js";
import type { Log } from "../platform/lifecycle/log.js";
import type { Principal } from "../platform/principal.js";
import type { Company } from "../workflows/company/company.js";
import type { Metrics } from "../workflows/operations/metrics.js";
import type { Operations } from "../workflows/operations/operations.js";
import type { CallLimits } from "./limited.js";
import type { HttpSettings } from "./settings.js";

export interface Maintenance {
  collect(dryRun: boolean): Promise<CollectionReport>;
  verify(deep: boolean): Promise<VerifyReport>;
}

/** Everything that the routes call. */
export interface Services {
  http: HttpSettings;
  limits: LimitSettings;
  /** The user's own routes. */
  app: Hono | undefined;
  agents: ReadonlyMap<string, Agent>;
  stateless: StatelessRuns;
  webhooks: Webhooks;
  pruning: Pruning;
  assistants: Assistants;
  threads: Threads;
  states: ThreadStates;
  stateEdits: StateEdits;
  admission: Admission;
  approvals: ApprovalInbox;
  cancellation: Cancellation;
  runs: Runs;
  threadLog: ThreadLog;
  replays: Replays;
  receipts: Receipts;
  workspaces: Workspaces;
  bundles: Bundles;
  commands: CheckCommands;
  branching: Branching;
  memory: Memory;
  maintenance: Maintenance;
  crons: Crons;
  operations: Operations;
  usage: UsageReports;
  shares: Shares;
  pauses: Pauses;
  users: Users;
  revokedUsers: RevokedUsers;
  revocations: Revocations;
  auditLog: AuditLog;
  permitCommand: CommandPermit;
  /** Absent when it is off. */
  company?: Company;
  metrics: Metrics;
  diskProblem(): Error | undefined;
  /** Rejects with `DiskFull` when the database has no room for anything new. */
  requireRoom(): Promise<void>;
  pingDatabase(): Promise<unknown>;
  /** Aborted when the server starts to shut down. */
  stopping: AbortSignal;
  log: Log;
}

export interface Environment {
  Bindings: HttpBindings;
  Variables: {
    principal: Principal;
    limits: CallLimits;
    /** Absent on a server that needs no credentials. */
    session?: Session;
    /** Set if an Auth's `on` handlers have a say in this call. */
    ask?: Ask;
  };
}

export type Call = Context<Environment>;
