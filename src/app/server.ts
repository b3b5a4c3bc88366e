import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import pino from "pino";
import { Assistants } from "../assistants/assistants.js";
import { isLoopback } from "../config/loopback.js";
import { parseConfig, type Settings } from "../config/schema.js";
import type { TidemarkConfig } from "../config/types.js";
import { migrate } from "../db/migrate.js";
import { Signals } from "../db/signals.js";
import { ConfigurationError } from "../errors.js";
import { threadTopic } from "../events/event.js";
import { Replays } from "../events/replays.js";
import { ThreadLog } from "../events/thread-log.js";
import { ThreadWatcher } from "../events/watcher.js";
import { Bundles } from "../executors/coding/bundles.js";
import { CheckCommands } from "../executors/coding/check-commands.js";
import { createApi } from "../http/api.js";
import { listen } from "../http/listen.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import { Teardown } from "../lifecycle/teardown.js";
import { graphStores } from "../memory/graph-store.js";
import { Mirrors } from "../repository/mirrors.js";
import { Admission } from "../runs/admission.js";
import { Cancellation } from "../runs/cancellation.js";
import { FENCE_TOPIC, Ledger } from "../runs/ledger.js";
import { Queue } from "../runs/queue.js";
import { Runs } from "../runs/runs.js";
import { StateAccess } from "../runs/state-access.js";
import { Worker } from "../runs/worker.js";
import { Workspaces } from "../runs/workspaces.js";
import { Branching } from "../threads/branching.js";
import { ThreadStates } from "../threads/states.js";
import { Threads } from "../threads/threads.js";
import { createExecutors } from "./agents.js";
import { startApprovals } from "./approvals.js";
import { type DataOptions, lockDataFolder, openBackend, refuseLocalStore } from "./backend.js";
import { openExternalCheckpointer } from "./graphs.js";
import { openMemory } from "./memory.js";
import { startResources } from "./resources.js";
import { createSandboxes, type SandboxServerOptions } from "./sandboxes.js";
import { standingWork } from "./standing-work.js";

export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = 7420;
export const ROLES = ["all", "api", "worker"] as const;
export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;

const THREAD_DELETED_TOPIC = "deletions";

export interface ServerOptions extends DataOptions, SandboxServerOptions {
  host?: string;
  /** The default is 7420, and 0 takes a free port. */
  port?: number;
  /** `api` accepts and streams runs, `worker` does their work, and `all`, the default, does both. */
  role?: (typeof ROLES)[number];
  /** Wins over the configuration's `worker.concurrency`. */
  concurrency?: number;
  /** Every call must bring this key. The default is `TIDEMARK_API_KEY`. */
  apiKey?: string;
  /** Allows an address other than loopback with no key, as behind a proxy that checks callers itself. */
  allowUnauthenticated?: boolean;
  /** Where the paths in the configuration start from. The default is the current folder. */
  directory?: string;
  /** Where keys and model addresses are read from. The default is `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** A level for JSON logs on standard error, or a logger of your own. The default is `info`. */
  log?: (typeof LOG_LEVELS)[number] | Log;
}

export interface TidemarkServer {
  readonly url: string;
  /** The names of its agents and graphs. */
  readonly agents: readonly string[];
  /**
   * Hands each run in progress over after its current step, and then stops. With `drain: false`, now or in a later
   * call, it does not wait for the steps. With `keepWorkingCopies: false` it removes those, Docker's volumes included.
   */
  close(options?: { drain?: boolean; keepWorkingCopies?: boolean }): Promise<void>;
}

/** What can be refused without opening anything. */
export function checkOptions({ agents, graphs, checkpoints }: Settings, options: ServerOptions): void {
  const { host = DEFAULT_HOST, role = "all", env = process.env, apiKey = env.TIDEMARK_API_KEY } = options;
  const sandboxed = Object.keys(agents).length > 0;
  if (!sandboxed && Object.keys(graphs).length === 0) {
    throw new ConfigurationError(
      'The configuration has no agents and no graphs. Add one: "agents": {"claude": {"type": "claude"}}.',
    );
  }
  if (options.databaseUrl && sandboxed && !(options.checkpointStore ?? checkpoints.store)) throw refuseLocalStore();
  if (role !== "all" && !options.databaseUrl) {
    throw new ConfigurationError(
      `--role ${role} needs --database-url, since only one process can use the embedded database.`,
    );
  }
  if (!isLoopback(host) && role !== "worker" && !apiKey && !options.allowUnauthenticated) {
    throw new ConfigurationError(
      `Anyone who can reach ${host} could run agents. Set TIDEMARK_API_KEY, or pass --allow-unauthenticated if ` +
        "something in front of the server checks callers.",
    );
  }
}

/** Starts a server, and resolves once it is listening. Every check that can fail comes before the port opens. */
export async function createServer(config: TidemarkConfig, options: ServerOptions = {}): Promise<TidemarkServer> {
  const settings = parseConfig(config);
  checkOptions(settings, options);
  const teardown = new Teardown();
  return teardown.unless(() => start(settings, options, teardown));
}

async function start(settings: Settings, options: ServerOptions, teardown: Teardown): Promise<TidemarkServer> {
  const { host = DEFAULT_HOST, port = DEFAULT_PORT, role = "all", env = process.env, log: logging = "info" } = options;
  const log = typeof logging === "string" ? pino({ level: logging, base: null }, pino.destination(2)) : logging;
  const directory = resolve(options.directory ?? ".");
  const works = role !== "api";
  const sandboxed = Object.keys(settings.agents).length > 0;

  const folder = await lockDataFolder(options, teardown);
  const { db, storage, binding, collector, maintenance } = await openBackend(
    options,
    settings.checkpoints,
    folder,
    log,
    teardown,
  );
  await migrate(db);
  const sandboxes = createSandboxes(settings, options, {
    folder,
    directory,
    location: storage.store.location,
    env,
    log,
  });
  const { copies, throwaways } = sandboxes;
  const scratch = join(folder.path, "work", "scratch");
  await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  const repository = { mirrors: new Mirrors(join(folder.path, "work", "mirrors")), scratch, env };
  const external = await openExternalCheckpointer(settings, { db, env, directory, log }, teardown);
  const memory = await openMemory(settings.store, { db, log, env, directory, teardown });
  const executors = await createExecutors(
    settings,
    { storage, sandboxes, copies, repository, memory },
    { env, directory, works, log },
    { external, store: Object.keys(settings.graphs).length > 0 ? await graphStores(memory) : undefined },
  );
  let keepCopies = true;
  teardown.add(() => copies.stop());
  teardown.add(() => keepCopies || copies.keepOnly(async () => new Set()));
  await sandboxes.open(works);
  if (sandboxed) await storage.store.open().then(() => binding.bind());
  if (sandboxed) await collector.setDelay(settings.checkpoints.deleteAfterSeconds);

  const signals = new Signals(db);
  const watcher = new ThreadWatcher(db, signals, log);
  const queue = new Queue(db, log);
  const onPacksReleased = (packIds: number[]): void => collector.consider(packIds);
  const ledger = new Ledger({ db, signals, queue, executors, eventLimits: settings.events, onPacksReleased });
  const assistants = new Assistants(db, executors);
  const cancellation = new Cancellation(ledger, watcher, log);
  const threads = new Threads(db, (threadId, packIds) => {
    onPacksReleased(packIds);
    for (const topic of [threadTopic(threadId), FENCE_TOPIC, THREAD_DELETED_TOPIC]) signals.publish(topic);
  });
  const tidyCopies = new Loop("tidy working copies", 60_000, log, () =>
    copies.keepOnly((ids) => threads.existing(ids)),
  );
  signals.subscribe(THREAD_DELETED_TOPIC, () => tidyCopies.wake());
  signals.subscribe(THREAD_DELETED_TOPIC, () => external?.deletions.wake());

  const admission = new Admission(ledger, assistants, cancellation);
  const workspaces = new Workspaces(storage, scratch);
  const standing = standingWork(settings, {
    ledger,
    executors,
    assistants,
    admission,
    cancellation,
    workspaces,
    maintenance,
    env,
    log,
  });

  await assistants.register();
  await standing.declare();
  signals.start();
  const background = [watcher, queue, ...(sandboxed ? [collector] : []), ...(sandboxed && works ? [tidyCopies] : [])];
  for (const service of background) {
    teardown.add(() => service.stop());
    await service.start();
  }
  teardown.add(() => cancellation.stop());

  const stopping = new AbortController();
  const states = new ThreadStates(db);
  const branching = new Branching(db, { external, onPacksReleased });
  const parts = { ledger, threads, states, admission, branching, directory, resolver: options.resolver, log };
  const resources = await startResources(settings, parts, teardown);
  const api = createApi(
    {
      ...{ assistants, threads, cancellation, maintenance, memory, log, stopping: stopping.signal },
      approvals: startApprovals(settings, { ledger, admission, log, teardown }),
      stateAccess: new StateAccess(ledger),
      ...{ states, admission, branching, ...resources },
      ...{ workspaces, ...standing.services },
      threadLog: new ThreadLog(db, watcher),
      replays: new Replays(db, watcher, log),
      runs: new Runs(db, watcher),
      bundles: new Bundles(db, throwaways, settings.agents),
      commands: new CheckCommands(db, throwaways),
    },
    { apiKey: options.apiKey ?? env.TIDEMARK_API_KEY, loopbackOnly: isLoopback(host), workerOnly: role === "worker" },
  );
  const listener = await listen(api, host, port);
  teardown.add(() => listener.close());
  folder.announce(listener.url);

  const hurry = new AbortController();
  if (works) {
    const concurrency = options.concurrency ?? settings.worker.concurrency;
    const worker = new Worker(ledger, { ...settings.worker, concurrency, replicaId: folder.replicaId, log });
    teardown.add(() => worker.stop(hurry.signal));
    await worker.start();
    teardown.add(() => standing.scheduler.stop());
    standing.scheduler.start();
  }
  return {
    url: listener.url,
    agents: [...executors.keys()],
    close: ({ drain = true, keepWorkingCopies = true } = {}) => {
      keepCopies &&= keepWorkingCopies;
      stopping.abort();
      if (!drain) hurry.abort();
      return teardown.run();
    },
  };
}
