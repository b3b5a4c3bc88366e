import type * as wire from "../../client/wire/access.js";
import type { AuditAction, AuditQuery } from "../../client/wire/access.js";
import type { WithDates } from "../../client/wire/fields.js";
import type { Queryable } from "../../platform/db/database.js";
import { fromSearchable, toSearchable } from "../../platform/db/lossless.js";
import type { JsonObject } from "../../platform/json.js";
import { type Principal, userOf } from "../../platform/principal.js";

export type AuditEntry = WithDates<wire.AuditEntry>;

/** Call it in the transaction that does the deed. `details` name things, and never hold their contents. */
export async function audit(
  tx: Queryable,
  principal: Principal,
  action: AuditAction,
  details: JsonObject = {},
): Promise<void> {
  const { identity, source, key = null } = userOf(principal);
  await tx.query(
    "INSERT INTO tidemark.audit_log (actor, key_name, owner, action, details) VALUES ($1, $2, $3, $4, $5::text::jsonb)",
    [source === "server" ? null : identity, key, principal.owner, action, toSearchable(details)],
  );
}

export class AuditLog {
  constructor(private readonly db: Queryable) {}

  /** For a deed that is not one transaction. */
  record(principal: Principal, action: AuditAction, details?: JsonObject): Promise<void> {
    return audit(this.db, principal, action, details);
  }

  /** Oldest first. */
  async read({ after, since, action, user, limit }: AuditQuery): Promise<AuditEntry[]> {
    const rows = await this.db.query<AuditEntry>(
      `SELECT entry_id, at, actor AS "user", key_name AS key, owner, action, details FROM tidemark.audit_log
       WHERE entry_id > $1 AND ($2::timestamptz IS NULL OR at >= $2) AND ($3::text IS NULL OR action = $3)
         AND ($4::text IS NULL OR actor = $4)
       ORDER BY entry_id LIMIT $5`,
      [after, since ? new Date(since) : null, action ?? null, user ?? null, limit],
    );
    return rows.map((row) => ({ ...row, details: fromSearchable(row.details) }));
  }
}
