import type { z } from "zod";
import type { judgeRequest, Totals, Usage, UsageQuery } from "../../client/wire/usage.js";
import type { Grouping } from "../../client/wire/usage-terms.js";
import { escapeText, unescapeText } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import { isOperator, type Principal, userOf } from "../../platform/principal.js";
import { payerOf, type UsageLedger } from "./ledger.js";
import { BILLED, TOTALS } from "./totals.js";

const MAX_GROUPS = 10_000;

const GROUP_OF: Record<Grouping, string> = {
  user: "identity",
  // No run belongs to a team, so all that was spent is in the one group with no name.
  team: "NULL::text",
  agent: "agent",
  model: "model",
  day: "to_char(spent_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')",
};

/** What callers may read of the ledger, and add to it. */
export class UsageReports {
  constructor(private readonly ledger: UsageLedger) {}

  /** An operator reads everyone's, and anyone else their own. Days come in order, and other groups dearest first. */
  async grouped(principal: Principal, { group_by, since, until, user }: UsageQuery): Promise<Usage[]> {
    const self = isOperator(principal) ? undefined : payerOf(principal.owner, userOf(principal));
    if (self && user !== undefined && user !== self.identity) {
      throw new TidemarkError("Forbidden", "forbidden", "Only an operator can see what another user has spent.");
    }
    const identity = self?.identity ?? user;
    const order = group_by === "day" ? "name" : "priced_cost_usd DESC, tokens DESC, name";
    const rows = await this.ledger.db.query<Totals & { name: string | null }>(
      `SELECT ${GROUP_OF[group_by]} AS name, ${TOTALS} FROM tidemark.usage
       WHERE ${BILLED} AND ($1::text IS NULL OR owner = $1) AND ($2::text IS NULL OR identity = $2)
         AND ($3::timestamptz IS NULL OR spent_at >= $3) AND ($4::timestamptz IS NULL OR spent_at < $4)
       GROUP BY 1 ORDER BY ${order} LIMIT ${MAX_GROUPS + 1}`,
      [self?.owner ?? null, identity === undefined ? null : escapeText(identity), since ?? null, until ?? null],
    );
    if (rows.length > MAX_GROUPS) {
      const message = `That would be more than ${MAX_GROUPS} rows. Ask for a shorter time, with since and until.`;
      throw new TidemarkError("InvalidRequest", "invalid", message);
    }
    return rows.map(({ name, ...totals }) => ({ [group_by]: name && unescapeText(name), ...totals }));
  }

  /** Charges the caller, under the agent name `judge`. */
  async addJudge(principal: Principal, reported: z.output<typeof judgeRequest>): Promise<{ cost_usd: number | null }> {
    const { request_id, served_by: servedBy, ...counts } = reported;
    // One write cannot hold two spellings of an id, and would fail for ever with all that waits behind it.
    const id = request_id.toLowerCase();
    const use = { ...counts, servedBy };
    const payer = payerOf(principal.owner, userOf(principal));
    this.ledger.record(
      { ...payer, agent: "judge" },
      { id, uses: [use], source: "judge", basis: "counted", reply: false },
    );
    await this.ledger.flush();
    return { cost_usd: this.ledger.prices.costOf(use) };
  }
}
