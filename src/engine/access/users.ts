import type { WithDates } from "../../client/wire/fields.js";
import type * as wire from "../../client/wire/users.js";
import type { Page, Queryable } from "../../platform/db/database.js";
import { unescapeText } from "../../platform/db/lossless.js";
import { userOfKey } from "./keys.js";
import type { AuthSettings } from "./settings.js";

export type UserSummary = WithDates<wire.UserSummary>;

/** Counting for each name apart would scan all threads each time, once one user has most of them. */
const LIST = `
  WITH names AS (
    SELECT unnest($1::text[]) AS name UNION SELECT owner FROM tidemark.threads
    UNION SELECT owner FROM tidemark.crons UNION SELECT identity FROM tidemark.revocations
    ORDER BY 1 LIMIT $2 OFFSET $3
  )
  SELECT name AS "user", revoked_at, revoked_by, reason, coalesce(threads, 0) AS threads, coalesce(crons, 0) AS crons
  FROM names LEFT JOIN tidemark.revocations ON identity = name
  LEFT JOIN (SELECT owner AS name, count(*) AS threads FROM tidemark.threads GROUP BY owner) threads USING (name)
  LEFT JOIN (SELECT owner AS name, count(*) AS crons FROM tidemark.crons WHERE enabled GROUP BY owner) crons USING (name)
  ORDER BY name`;

/** The server keeps no accounts, so its users are those who have a key, a thread, a cron or a revocation. */
export class Users {
  constructor(
    private readonly db: Queryable,
    private readonly settings: AuthSettings,
  ) {}

  async list({ limit, offset }: Page): Promise<UserSummary[]> {
    const holders = Object.entries(this.settings.keys ?? {}).map(([name, key]) => userOfKey(name, key));
    const names = holders.map(({ identity }) => identity);
    const rows = await this.db.query<Omit<UserSummary, "keys">>(LIST, [names, limit, offset]);
    return rows.map((row) => ({
      ...row,
      reason: row.reason && unescapeText(row.reason),
      keys: holders.flatMap(({ identity, key = [] }) => (identity === row.user ? key : [])),
    }));
  }
}
