// Wires what surrounds runs and threads: stateless runs, webhooks, pruning and the user's own routes.

import type { Hono } from "hono";
import type { Outbox } from "../engine/outbox/outbox.js";
import { StatelessRuns } from "../engine/runs/stateless.js";
import type { RunTransitions } from "../engine/runs/transitions.js";
import { Pruning } from "../engine/threads/pruning.js";
import { reindexValues } from "../engine/threads/reindex.js";
import { forgetRun } from "../engine/webhooks/calls.js";
import { Destinations } from "../engine/webhooks/destinations.js";
import { configuredSecrets, Signing } from "../engine/webhooks/signing.js";
import { Webhooks } from "../engine/webhooks/webhooks.js";
import type { Services } from "../http/context.js";
import { runToWire } from "../http/wire/run-wire.js";
import { resolveExport } from "../platform/config/modules.js";
import type { Database } from "../platform/db/database.js";
import { ConfigurationError } from "../platform/errors.js";
import { isJsonObject } from "../platform/json.js";
import { Loop } from "../platform/lifecycle/loop.js";
import type { Teardown } from "../platform/lifecycle/teardown.js";
import { AddressRules, type Resolver } from "../sandbox/network/addresses.js";
import type { Settings } from "./config/schema.js";

interface Parts
  extends Pick<Services, "agents" | "assistants" | "threads" | "states" | "branching" | "admission" | "log"> {
  db: Database;
  transitions: RunTransitions;
  outbox: Outbox;
  directory: string;
  env: NodeJS.ProcessEnv;
  resolver: Resolver | undefined;
}

const REINDEX_MS = 3_600_000;

type Resources = Pick<Services, "agents" | "stateless" | "webhooks" | "pruning" | "http" | "app">;

async function loadApp(source: string | object, directory: string): Promise<Hono> {
  const app = await resolveExport(source, directory);
  if (isJsonObject(app) && Array.isArray(app.routes) && typeof app.fetch === "function") return app as unknown as Hono;
  throw new ConfigurationError(`http.app: ${typeof source === "string" ? source : "this"} is not a Hono app.`);
}

/** Call it before anything can end a run. */
export async function startResources(settings: Settings, parts: Parts, teardown: Teardown): Promise<Resources> {
  const { db, agents, transitions, states, log } = parts;
  const { http } = settings;
  const app = http.app === undefined ? undefined : await loadApp(http.app, parts.directory);

  const destinations = new Destinations(new AddressRules(settings.webhooks.allow, parts.resolver), app);
  const signing = new Signing(db, configuredSecrets(settings.webhooks.secretVariable, parts.env));
  const webhooks = new Webhooks({
    db,
    outbox: parts.outbox,
    states,
    destinations,
    signing,
    settings: settings.webhooks,
    describe: runToWire,
    log,
  });
  transitions.onEnd((tx, run) => webhooks.record(tx, run));
  transitions.onDelete(forgetRun);

  const { default_ttl, strategy, sweep_interval_minutes } = settings.threads.ttl;
  const pruning = new Pruning(db, parts.threads, parts.branching);
  await pruning.setDefault(default_ttl === undefined ? null : { minutes: default_ttl, strategy });
  const sweep = new Loop("expire threads", sweep_interval_minutes * 60_000, log, (signal) => pruning.sweep(signal));
  const reindex = new Loop("index threads' values", REINDEX_MS, log, (signal) => reindexValues(db, signal));

  for (const service of [parts.outbox, reindex, sweep]) {
    teardown.add(() => service.stop());
    service.start();
  }
  const stateless = new StatelessRuns(db, parts.admission, parts.assistants, agents);
  return { agents, stateless, webhooks, pruning, http, app };
}
