import { resolve } from "node:path";
import pino from "pino";
import { isLoopback } from "../config/loopback.js";
import { parseConfig, type Settings } from "../config/schema.js";
import type { TidemarkConfig } from "../config/types.js";
import { ConfigurationError } from "../errors.js";
import { createApi } from "../http/api.js";
import { listen } from "../http/listen.js";
import type { Log } from "../lifecycle/log.js";
import { Teardown } from "../lifecycle/teardown.js";
import { Worker } from "../runs/worker.js";
import { type DataOptions, refuseLocalStore } from "./backend.js";
import { openRuntime } from "./runtime.js";
import type { SandboxServerOptions } from "./sandboxes.js";
import { startServices } from "./services.js";

export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = 7420;
export const ROLES = ["all", "api", "worker"] as const;
export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;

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
export function checkOptions({ agents, graphs, checkpoints, company }: Settings, options: ServerOptions): void {
  const { host = DEFAULT_HOST, role = "all", env = process.env, apiKey = env.TIDEMARK_API_KEY } = options;
  const sandboxed = Object.keys(agents).length > 0;
  if (!sandboxed && Object.keys(graphs).length === 0 && !company.enabled) {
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

  const runtime = await openRuntime(settings, options, { env, directory, works, log, teardown });
  const { folder } = runtime;
  const stopping = new AbortController();
  const { services, ledger, scheduler } = await startServices(settings, runtime, {
    resolver: options.resolver,
    stopping: stopping.signal,
  });
  const api = createApi(services, {
    apiKey: options.apiKey ?? env.TIDEMARK_API_KEY,
    loopbackOnly: isLoopback(host),
    workerOnly: role === "worker",
  });
  const listener = await listen(api, host, port);
  teardown.add(() => listener.close());
  folder.announce(listener.url);

  const hurry = new AbortController();
  if (works) {
    const concurrency = options.concurrency ?? settings.worker.concurrency;
    const worker = new Worker(ledger, { ...settings.worker, concurrency, replicaId: folder.replicaId, log });
    teardown.add(() => worker.stop(hurry.signal));
    await worker.start();
    teardown.add(() => scheduler.stop());
    scheduler.start();
  }
  return {
    url: listener.url,
    agents: [...runtime.executors.keys()],
    close: ({ drain = true, keepWorkingCopies = true } = {}) => {
      if (!keepWorkingCopies) runtime.discardCopiesAtStop();
      stopping.abort();
      if (!drain) hurry.abort();
      return teardown.run();
    },
  };
}
