import { period, reportQuery } from "../../client/wire/operations.js";
import { options } from "../../client/wire/storage.js";
import { judgeRequest, usageQuery } from "../../client/wire/usage.js";
import { type Area, operation } from "./operation.js";

export const server: Area = {
  name: "Server",
  description: "Its health, its description and its upkeep.",
  operations: [
    operation("GET /live", "checkLiveness", "Health", { open: true }),
    operation("GET /ready", "checkReadiness", "Health", { open: true }),
    operation("GET /ok", "checkHealth", "Health", { open: true, note: "The same as `/ready`." }),
    operation("GET /metrics", "getMetrics", "text/plain", { note: "In Prometheus's format." }),
    operation("GET /info", "getInfo", "Info"),
    operation("GET /openapi.json", "getDocument", "application/json", { open: true }),
    operation("GET /docs", "getReference", "text/html", { open: true }),
    operation("GET /operations", "reportOperations", "Operations", { query: reportQuery }),
    operation("GET /operations/replicas", "listReplicas", ["Replica"]),
    operation("GET /operations/storage", "listStorageSamples", ["StorageSample"], { query: period }),
    operation("GET /usage", "getUsage", ["Usage"], { query: usageQuery }),
    operation("POST /usage", "reportJudgeUsage", "Cost", { body: judgeRequest }),
    operation("POST /storage/gc", "collectGarbage", "Report", { body: options.pick({ dry_run: true }) }),
    operation("POST /storage/verify", "verifyStorage", "Report", { body: options.pick({ deep: true }) }),
  ],
};
