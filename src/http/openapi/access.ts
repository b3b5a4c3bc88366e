import { auditQuery, pausing, sharing } from "../routes/access.js";
import { type Area, operation } from "./operation.js";

const JSON_TYPE = "application/json";
const SHARES = "/threads/{thread_id}/shares";
const note = "For operators.";

export const access: Area = {
  name: "Access",
  description: "Who is signed in, shared threads, pauses and the audit log.",
  operations: [
    operation("GET /me", "getCurrentUser", JSON_TYPE),
    operation(`GET ${SHARES}`, "listShares", JSON_TYPE),
    operation(`PUT ${SHARES}/{group}`, "shareThread", null, { body: sharing }),
    operation(`DELETE ${SHARES}/{group}`, "unshareThread", null),
    operation("GET /pauses", "listPauses", JSON_TYPE),
    operation("PUT /pauses/queue", "pauseQueue", JSON_TYPE, { body: pausing, note }),
    operation("DELETE /pauses/queue", "resumeQueue", JSON_TYPE, { note }),
    operation("PUT /pauses/agents/{agent}", "pauseAgent", JSON_TYPE, { body: pausing, note }),
    operation("DELETE /pauses/agents/{agent}", "resumeAgent", JSON_TYPE, { note }),
    operation("GET /audit", "readAuditLog", JSON_TYPE, { query: auditQuery, note }),
  ],
};
