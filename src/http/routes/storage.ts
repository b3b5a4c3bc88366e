import * as wire from "../../client/wire/storage.js";
import type { AuditLog } from "../../engine/access/audit.js";
import type { Maintenance } from "../../storage/checkpoints/maintenance.js";
import { noEvent } from "../access/review.js";
import type { Route } from "../route.js";
import { serverRoute } from "./server.js";

export function storageRoutes(maintenance: Maintenance, auditLog: AuditLog): Route[] {
  const upkeep = { access: ["operator", noEvent], addsNothing: true, body: wire.options, answer: wire.Report } as const;
  return [
    serverRoute("POST /storage/gc", {
      name: "collectGarbage",
      ...upkeep,
      reads: { body: wire.options.pick({ dry_run: true }) },
      async handle({ principal, body }) {
        await auditLog.record(principal, "storage.gc", body);
        return () => maintenance.collect(body.dry_run);
      },
    }),
    serverRoute("POST /storage/verify", {
      name: "verifyStorage",
      ...upkeep,
      reads: { body: wire.options.pick({ deep: true }) },
      async handle({ principal, body }) {
        await auditLog.record(principal, "storage.verify", body);
        return () => maintenance.verify(body.deep);
      },
    }),
  ];
}
