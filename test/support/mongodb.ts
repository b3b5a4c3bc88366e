import { commandPath } from "../../scripts/programs.mjs";
import { temporaryFolder } from "./folders.js";
import { type Service, startService } from "./service.js";

/** Starts a private server. */
export async function startMongo(): Promise<Service & { url: string }> {
  const cwd = temporaryFolder();
  const service = await startService({
    command: commandPath("mongodb", "mongod"),
    args: (port) => [
      "--dbpath",
      cwd,
      "--bind_ip",
      "127.0.0.1",
      "--port",
      String(port),
      "--nounixsocket",
      "--wiredTigerCacheSizeGB",
      "0.25",
      "--setParameter",
      "diagnosticDataCollectionEnabled=false",
    ],
    home: { cwd },
    ready: /Waiting for connections/,
    stopSignal: "SIGTERM",
    crashSignal: "SIGKILL",
  });
  return { ...service, url: `mongodb://127.0.0.1:${service.port}/graphs` };
}
