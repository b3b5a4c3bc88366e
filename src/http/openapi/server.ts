import { z } from "zod";
import { reportOptions } from "../../operations/operations.js";
import { period } from "../routes/monitoring.js";
import { options } from "../routes/storage.js";
import { type Area, operation } from "./operation.js";

const JSON_TYPE = "application/json";

export const server: Area = {
  name: "Server",
  description: "Its health, its description and its upkeep.",
  operations: [
    operation("GET /live", "checkLiveness", JSON_TYPE, { open: true }),
    operation("GET /ready", "checkReadiness", JSON_TYPE, { open: true }),
    operation("GET /ok", "checkHealth", JSON_TYPE, { open: true, note: "The same as `/ready`." }),
    operation("GET /metrics", "getMetrics", "text/plain", { note: "In Prometheus's format." }),
    operation("GET /info", "getInfo", JSON_TYPE),
    operation("GET /openapi.json", "getDocument", JSON_TYPE, { open: true }),
    operation("GET /docs", "getReference", "text/html", { open: true }),
    operation("GET /operations", "reportOperations", JSON_TYPE, { query: z.object(reportOptions) }),
    operation("GET /operations/replicas", "listReplicas", JSON_TYPE),
    operation("GET /operations/storage", "listStorageSamples", JSON_TYPE, { query: period }),
    operation("POST /storage/gc", "collectGarbage", "Report", { body: options.pick({ dry_run: true }) }),
    operation("POST /storage/verify", "verifyStorage", "Report", { body: options.pick({ deep: true }) }),
  ],
};
