import type { WithDates } from "../../client/wire/fields.js";
import type * as wire from "../../client/wire/users.js";
import type { Page, Queryable } from "../../platform/db/database.js";
import { unescapeText } from "../../platform/db/lossless.js";
import { userOfKey } from "./keys.js";
import type { AuthSettings } from "./settings.js";

export type UserSummary = WithDates<wire.UserSummary>;

const LIST = `
  WITH names AS (
    SELECT unnest($1::text[]) AS name UNION SELECT owner FROM tidemark.threads
    UNION SELECT owner FROM tidemark.crons UNION SELECT identity FROM tidemark.revocations
    ORDER BY 1 LIMIT $2 OFFSET $3
  )
  SELECT name AS "user", revoked_at, revoked_by, reason,
    (SELECT count(*) FROM tidemark.threads WHERE owner = name) AS threads,
    (SELECT count(*) FROM tidemark.crons WHERE owner = name AND enabled) AS crons
  FROM names LEFT JOIN tidemark.revocations ON identity = name ORDER BY name`;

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
