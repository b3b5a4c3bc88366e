import { Bundles } from "../agents/coding/bundles.js";
import { CheckCommands } from "../agents/coding/check-commands.js";
import { AgentRules } from "../engine/access/agent-rules.js";
import { Assistants } from "../engine/assistants/assistants.js";
import { threadTopic } from "../engine/events/event.js";
import { Replays } from "../engine/events/replays.js";
import { ThreadLog } from "../engine/events/thread-log.js";
import { ThreadWatcher } from "../engine/events/watcher.js";
import { QueuedRuns } from "../engine/limits/queued-runs.js";
import { Queue } from "../engine/queue/queue.js";
import type { WorkerOptions } from "../engine/queue/worker.js";
import { Admission } from "../engine/runs/admission.js";
import { RunAttempt } from "../engine/runs/attempt.js";
import { Cancellation } from "../engine/runs/cancellation.js";
import { Runs } from "../engine/runs/runs.js";
import { FENCE_TOPIC, RunTransitions } from "../engine/runs/transitions.js";
import { Branching } from "../engine/threads/branching.js";
import { StateEdits } from "../engine/threads/state-edits.js";
import { ThreadStates } from "../engine/threads/states.js";
import { Threads } from "../engine/threads/threads.js";
import { UsageLedger } from "../engine/usage/ledger.js";
import { UsageReports } from "../engine/usage/reports.js";
import { Workspaces } from "../engine/workspaces/workspaces.js";
import type { Services } from "../http/context.js";
import { Receipts } from "../platform/db/receipts.js";
import { Signals } from "../platform/db/signals.js";
import { Loop } from "../platform/lifecycle/loop.js";
import { Prices } from "../sandbox/models/prices.js";
import type { Resolver } from "../sandbox/network/addresses.js";
import { Metrics } from "../workflows/operations/metrics.js";
import { startApprovals } from "./approvals.js";
import { accessServices, startRevocations } from "./auth.js";
import type { Settings } from "./config/schema.js";
import { startResources } from "./resources.js";
import type { Runtime } from "./runtime.js";
import { standingWork } from "./standing-work.js";

const THREAD_DELETED_TOPIC = "deletions";

export interface StartedServices {
  services: Services;
  /** What a worker needs to take runs and work on them. */
  work: Pick<WorkerOptions, "db" | "signals" | "queue" | "transitions" | "newAttempt">;
  /** Fires crons. Only a replica that works starts it. */
  scheduler: ReturnType<typeof standingWork>["scheduler"];
}

/** Threads, with whatever has to follow their deletion on every replica. */
function openThreads(
  { db, collector, sandboxes, external, outbox, log }: Runtime,
  signals: Signals,
): { threads: Threads; tidyCopies: Loop } {
  const threads = new Threads(db, (threadId, packIds) => {
    collector.consider(packIds);
    for (const topic of [threadTopic(threadId), FENCE_TOPIC, THREAD_DELETED_TOPIC]) signals.publish(topic);
  });
  const tidyCopies = new Loop("tidy working copies", 60_000, log, () =>
    sandboxes.copies.keepOnly((ids) => threads.existing(ids)),
  );
  signals.subscribe(THREAD_DELETED_TOPIC, () => {
    tidyCopies.wake();
    if (external) outbox.wake();
  });
  return { threads, tidyCopies };
}

/** Builds everything that the routes call, and starts its background loops. */
export async function startServices(
  settings: Settings,
  runtime: Runtime,
  { resolver, stopping }: { resolver: Resolver | undefined; stopping: AbortSignal },
): Promise<StartedServices> {
  const { db, storage, collector, maintenance, memory, external, agents, sandboxed, works, log, teardown } = runtime;
  const signals = new Signals(db);
  const watcher = new ThreadWatcher(db, signals, log);
  const queue = new Queue(db, log);
  const onPacksReleased = (packIds: number[]): void => collector.consider(packIds);
  const usage = new UsageLedger(db, new Prices(settings.prices), log);
  const eventLimits = settings.events;
  const transitions = new RunTransitions({ signals, queue, agents, eventLimits, onPacksReleased });
  const rules = new AgentRules(settings.auth);
  const assistants = new Assistants(db, agents, rules);
  const cancellation = new Cancellation(db, signals, transitions, watcher, log);
  const admission = new Admission(
    db,
    agents,
    transitions,
    assistants,
    cancellation,
    new QueuedRuns(settings.limits),
    rules,
  );
  const workspaces = new Workspaces(storage, runtime.scratch);
  const { threads, tidyCopies } = openThreads(runtime, signals);
  const states = new ThreadStates(db, agents);
  const branching = new Branching(db, {
    external,
    onPacksReleased,
    onRewound: transitions.reconsider.bind(transitions),
  });
  const core = {
    assistants,
    threads,
    states,
    branching,
    admission,
    cancellation,
    workspaces,
    maintenance,
    memory,
    log,
  };
  const parts = { ...runtime, ...core, transitions, resolver };
  const standing = standingWork(settings, parts);

  await assistants.register();
  await standing.declare();
  signals.start();
  for (const service of [
    usage,
    watcher,
    queue,
    ...(sandboxed ? [collector] : []),
    ...(sandboxed && works ? [tidyCopies] : []),
  ]) {
    teardown.add(() => service.stop());
    await service.start();
  }
  teardown.add(() => cancellation.stop());

  const { throwaways } = runtime.sandboxes;
  const services: Services = {
    ...core,
    ...standing.services,
    ...accessServices(runtime, transitions, rules),
    ...(await startResources(settings, parts, teardown)),
    ...(await startRevocations(settings, parts, rules)),
    approvals: startApprovals(settings, parts),
    stateEdits: new StateEdits(db, signals, agents, transitions, rules),
    threadLog: new ThreadLog(db, watcher),
    replays: new Replays(db, watcher, log),
    receipts: new Receipts(db),
    runs: new Runs(db, transitions, watcher),
    bundles: new Bundles(db, throwaways, settings.agents),
    commands: new CheckCommands(db, throwaways),
    usage: new UsageReports(usage),
    metrics: new Metrics(db),
    diskProblem: runtime.diskProblem,
    requireRoom: () => runtime.disk.admit(),
    pingDatabase: () => db.query("SELECT 1"),
    limits: settings.limits,
    stopping,
  };
  const newAttempt: WorkerOptions["newAttempt"] = (run, lease) =>
    new RunAttempt({ db, signals, eventLimits, agents, usage, transitions }, run, lease, log);
  return { services, work: { db, signals, queue, transitions, newAttempt }, scheduler: standing.scheduler };
}
