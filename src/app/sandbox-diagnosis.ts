import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../platform/errors.js";
import { formatBytes } from "../platform/format-bytes.js";
import { SILENT } from "../platform/lifecycle/log.js";
import type { AgentSandboxes } from "../sandbox/agent-sandboxes.js";
import type { Providers } from "../sandbox/providers/providers.js";
import { DEFAULT_LIMITS } from "../storage/snapshots/types.js";
import { parseConfig, type Settings } from "./config/schema.js";
import type { Finding } from "./finding.js";
import { createSandboxes } from "./sandboxes.js";

/** Long enough to build the default image. */
const TIMEOUT_MS = 20 * 60_000;

/** Starts a real sandbox, and takes a checkpoint in it. */
async function trySandbox(agent: AgentSandboxes): Promise<void> {
  const provider = await agent.provider();
  const volume = randomUUID();
  const folder = { exclude: [], limits: DEFAULT_LIMITS };
  try {
    const sandbox = await agent.start({
      volume,
      files: [],
      folders: { workspace: folder, state: folder, home: folder },
      packs: { put: async () => {}, read: () => Promise.reject(new Error("There is nothing to read.")) },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    await sandbox.capture(undefined, true).finally(() => sandbox.stop());
  } finally {
    await provider.removeVolume(volume);
  }
}

async function describeLimits(agent: AgentSandboxes, providers: Providers): Promise<Omit<Finding, "subject">> {
  const provider = await agent.provider();
  const inForce = await agent.limitsInForce();
  const { memoryBytes, cpus, processes, diskBytes } = inForce;
  const applied = [
    memoryBytes && `${formatBytes(memoryBytes)} of memory`,
    cpus && `${cpus} of the cores`,
    processes && `${processes} processes`,
    diskBytes && `${formatBytes(diskBytes)} of disk`,
  ].filter(Boolean);
  const missing = (["memoryBytes", "cpus", "processes"] as const)
    .filter((name) => inForce[name] === undefined)
    .map((name) => ` There is no limit on ${name}: ${providers.about(provider).whyUnlimited(name)}.`);
  // A busy processor only slows the host down.
  return { status: memoryBytes && processes ? "ok" : "warning", detail: `${applied.join(", ")}.${missing.join("")}` };
}

/** One trial for each different sandbox that the agents have, or for the default one if there are none. */
export async function* sandboxFindings(given: Settings, failure: Finding["status"]): AsyncGenerator<Finding> {
  const settings = Object.keys(given.agents).length > 0 ? given : parseConfig({ agents: { any: { type: "command" } } });
  const path = await mkdtemp(join(tmpdir(), "tidemark-doctor-"));
  const host = { folder: { path, replicaId: randomUUID() }, directory: ".", env: process.env, log: SILENT };
  const { providers, agents } = createSandboxes(settings, {}, host);
  const alike = new Map<string, { agent: AgentSandboxes; names: string[] }>();
  for (const [name, agent] of agents) {
    const { type, image, limits, toolchains, network } = agent.settings;
    const key = JSON.stringify([type, image, limits, toolchains, network.routes]);
    alike.set(key, { agent, names: [...(alike.get(key)?.names ?? []), name] });
  }
  try {
    for (const { agent, names } of alike.values()) {
      const whose = alike.size > 1 ? ` of ${names.join(", ")}` : "";
      try {
        agent.checkRoutes();
        await trySandbox(agent);
        const detail = `${providers.about(await agent.provider()).name} starts, and a checkpoint can be taken in it`;
        yield { subject: `Sandbox${whose}`, status: "ok", detail };
        const limits = describeLimits(agent, providers).catch((error) => ({
          status: failure,
          detail: messageOf(error),
        }));
        yield { subject: `Limits${whose}`, ...(await limits) };
      } catch (error) {
        yield { subject: `Sandbox${whose}`, status: failure, detail: messageOf(error) };
      }
    }
  } finally {
    await rm(path, { recursive: true, force: true });
  }
}
