import { auditQuery, pausing, sharing } from "../../client/wire/access.js";
import { listing, revoking } from "../../client/wire/users.js";
import { type Area, operation } from "./operation.js";

const SHARES = "/threads/{thread_id}/shares";
const note = "For operators.";

export const access: Area = {
  name: "Access",
  description: "Who is signed in, shared threads, pauses, revocations and the audit log.",
  operations: [
    operation("GET /me", "getCurrentUser", "User"),
    operation(`GET ${SHARES}`, "listShares", "Sharing"),
    operation(`PUT ${SHARES}/{group}`, "shareThread", null, { body: sharing }),
    operation(`DELETE ${SHARES}/{group}`, "unshareThread", null),
    operation("GET /pauses", "listPauses", ["Pause"]),
    operation("PUT /pauses/queue", "pauseQueue", ["Pause"], { body: pausing, note }),
    operation("DELETE /pauses/queue", "resumeQueue", ["Pause"], { note }),
    operation("PUT /pauses/agents/{agent}", "pauseAgent", ["Pause"], { body: pausing, note }),
    operation("DELETE /pauses/agents/{agent}", "resumeAgent", ["Pause"], { note }),
    operation("GET /operations/users", "listUsers", ["UserSummary"], { query: listing, note }),
    operation("PUT /revocations/{user}", "revokeUser", "Revocation", { body: revoking, note }),
    operation("DELETE /revocations/{user}", "restoreUser", "Restoration", { note }),
    operation("GET /audit", "readAuditLog", ["AuditEntry"], { query: auditQuery, note }),
  ],
};
