// The entry point of dist/bundles/snapshot-worker.cjs, which is both the engine's thread and each of its helpers.
import { parentPort, workerData } from "node:worker_threads";
import { serveJobs } from "./workers/jobs.js";
import { serveEngine } from "./workers/server.js";

if (!parentPort) throw new Error("The snapshot worker runs only as a worker thread.");
if (workerData === "helper") serveJobs(parentPort);
else serveEngine(parentPort);
