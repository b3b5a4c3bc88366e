import { TOKEN_KINDS } from "../../client/wire/usage-terms.js";
import { prepared, type Queryable } from "../../platform/db/database.js";
import { escapeText } from "../../platform/db/lossless.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { ownerOf, type User } from "../../platform/principal.js";
import { type Prices, withTier } from "../../sandbox/models/prices.js";
import type { MeteredRequest } from "../../sandbox/models/tokens.js";

const MAX_MODEL_CHARACTERS = 2100;

/** Whom a request is charged to, and for what. */
export interface Charge {
  owner: string;
  identity: string;
  agent: string;
  thread_id?: string;
  run_id?: string;
}

/** A server with no accounts has no `user`. */
export function payerOf(owner: string, user: User | undefined): Pick<Charge, "owner" | "identity"> {
  return user ? { owner: ownerOf(user), identity: user.identity } : { owner, identity: owner };
}

const COUNTS = TOKEN_KINDS.join(", ");
const CHANGING = ["model", ...TOKEN_KINDS, "cost_usd", "basis", "reply"];

/** A write that was given up on may still arrive, after a later one. It cannot undo the provider's own count. */
const STORE = prepared(`
  INSERT INTO tidemark.usage AS stored (request_id, part, owner, identity, agent, source, run_id, product_id,
    model, ${COUNTS}, cost_usd, basis, reply)
  SELECT request_id, part, owner, identity, agent, source, run_id,
    (SELECT product_id FROM tidemark.runs JOIN tidemark.unattended_runs USING (run_id)
     WHERE runs.thread_id = entry.thread_id AND product_id IS NOT NULL LIMIT 1),
    model, ${COUNTS}, cost_usd, basis, reply
  FROM json_to_recordset($1::text::json) AS entry (request_id uuid, part smallint, owner text, identity text,
    agent text, source text, thread_id uuid, run_id uuid, model text,
    ${TOKEN_KINDS.map((kind) => `${kind} bigint`).join(", ")}, cost_usd numeric, basis text, reply boolean)
  ON CONFLICT (request_id, part) DO UPDATE SET ${CHANGING.map((name) => `${name} = excluded.${name}`).join(", ")}
    WHERE stored.basis <> 'counted' OR (excluded.basis = 'counted' AND excluded.source = 'gateway')`);

interface Entry {
  charge: Charge;
  request: MeteredRequest;
}

/** Writes what each request to a model used and cost. What the database cannot take now waits here until it can. */
export class UsageLedger {
  /** By request. */
  readonly #unstored = new Map<string, Entry>();
  readonly #loop: Loop;
  #storing: Promise<void> = Promise.resolve();

  constructor(
    readonly db: Queryable,
    readonly prices: Prices,
    private readonly log: Log,
  ) {
    this.#loop = new Loop("store usage", 1000, log, () => this.flush());
  }

  start(): void {
    this.#loop.start();
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    await this.flush().catch(() => {
      const usage = [...this.#unstored.values()].flatMap((entry) => this.#rows(entry));
      this.log.error({ usage }, "The database did not take the usage of these requests before the server stopped.");
    });
  }

  record(charge: Charge, request: MeteredRequest): void {
    this.#unstored.set(request.id, { charge, request });
  }

  /** Resolves once all that has been recorded is stored. */
  flush(): Promise<void> {
    const write = async (): Promise<void> => {
      const entries = [...this.#unstored.values()];
      if (entries.length === 0) return;
      await this.db.query(STORE, [JSON.stringify(entries.flatMap((entry) => this.#rows(entry)))]);
      for (const entry of entries) {
        if (this.#unstored.get(entry.request.id) === entry) this.#unstored.delete(entry.request.id);
      }
    };
    this.#storing = this.#storing.then(write, write);
    return this.#storing;
  }

  #rows({ charge, request: { id, uses, basis, source, reply } }: Entry): object[] {
    return uses.map((use, part) => ({
      ...charge,
      ...Object.fromEntries(TOKEN_KINDS.map((kind) => [kind, use[kind]])),
      request_id: id,
      part,
      identity: escapeText(charge.identity),
      model: use.model && escapeText(withTier(use.model, use.tier).slice(0, MAX_MODEL_CHARACTERS)),
      cost_usd: this.prices.costOf(use)?.toFixed(12),
      basis,
      source,
      reply: reply && part === 0,
    }));
  }
}
