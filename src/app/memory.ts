import type { HostTools } from "../agents/coding/agent.js";
import { type MemoryScope, memoryTools } from "../engine/memory/agent-tools.js";
import type { MemoryBackend } from "../engine/memory/backend.js";
import { CustomMemory } from "../engine/memory/custom-memory.js";
import { loadEmbedder } from "../engine/memory/embedders.js";
import { Memory } from "../engine/memory/memory.js";
import { DEFAULT_SCOPE, isBaseStore, type MemorySettings } from "../engine/memory/settings.js";
import { SqlMemory } from "../engine/memory/sql-memory.js";
import { VectorIndex } from "../engine/memory/vector-index.js";
import { resolveExport } from "../platform/config/modules.js";
import type { Database } from "../platform/db/database.js";
import { ConfigurationError } from "../platform/errors.js";
import type { Log } from "../platform/lifecycle/log.js";
import { Loop } from "../platform/lifecycle/loop.js";
import type { Teardown } from "../platform/lifecycle/teardown.js";
import { PORTS } from "../sandbox/ports.js";

const DEFAULT_SWEEP_MINUTES = 5;
const REEMBED_MS = 5 * 60_000;

interface MemoryParts {
  db: Database;
  log: Log;
  env: NodeJS.ProcessEnv;
  directory: string;
  teardown: Teardown;
}

async function openBackend(settings: MemorySettings, parts: MemoryParts): Promise<MemoryBackend> {
  const { db, log, directory, teardown } = parts;
  if (isBaseStore(settings)) {
    await settings.start?.();
    teardown.add(() => settings.stop?.());
    return new CustomMemory(settings);
  }
  const { path, index, ttl = {} } = settings;
  if (path) {
    const exported = await resolveExport(path, directory);
    const store = typeof exported === "function" ? await exported() : exported;
    if (!isBaseStore(store)) throw new ConfigurationError(`store.path: ${path} is not a BaseStore.`);
    return openBackend(store, parts);
  }
  const vectors =
    index && (await VectorIndex.open(db, { ...index, ...(await loadEmbedder(index.embed, index.dims, parts)) }));
  const backend = new SqlMemory(db, ttl, vectors);
  const intervalMs = (ttl.sweep_interval_minutes ?? DEFAULT_SWEEP_MINUTES) * 60_000;
  const sweep = new Loop("sweep expired memory", intervalMs, log, (signal) => backend.sweep(signal));
  const reembed = new Loop("embed memory again", REEMBED_MS, log, (signal) => backend.reembed(signal));
  for (const loop of [sweep, reembed]) {
    teardown.add(() => loop.stop());
    loop.start();
  }
  return backend;
}

export async function openMemory(settings: MemorySettings | undefined, parts: MemoryParts): Promise<Memory> {
  return new Memory(await openBackend(settings ?? {}, parts));
}

/** The memory tools of one agent, if it has them. A `command` agent has no way to call tools. */
export async function memoryToolsFor(
  agent: { type: string; memory?: MemoryScope | null },
  store: MemorySettings | undefined,
  { memory, log }: { memory: Memory; log: Log },
): Promise<HostTools | undefined> {
  const { memory: scope = store && DEFAULT_SCOPE } = agent;
  if (!scope || agent.type === "command") return undefined;
  const toolsOf = await memoryTools(memory, scope, log);
  return async (principal, sandbox) => {
    await sandbox.listen(PORTS.tools, toolsOf(principal));
    return { memory: `http://127.0.0.1:${PORTS.tools}/mcp` };
  };
}
