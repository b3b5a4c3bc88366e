// Makes a request that creates something safe to repeat. Its receipt commits with what it made, so of any number of
// tries, on any replicas, one commits and the rest are given its result.

import { TidemarkError } from "../errors.js";
import { sha256 } from "../sha256.js";
import type { Queryable } from "./database.js";

const KEPT_HOURS = 24;

/** Call it in the transaction that makes the thing. It throws if another try has made one. */
export type Receipt = (tx: Queryable, madeId: string) => Promise<void>;

export interface Creation<T> {
  make(receipt?: Receipt): Promise<T>;
  /** Throws a `not-found` error for one that has been deleted. */
  find(id: string): Promise<T>;
}

function digestOf(value: unknown): string {
  return sha256(JSON.stringify(value));
}

export class Receipts {
  constructor(private readonly db: Queryable) {}

  /** `key` must include whose request it is, and to which address. */
  async once<T>(key: unknown, body: unknown, { make, find }: Creation<T>): Promise<T> {
    const digests = [digestOf(key), digestOf(body)] as const;
    const earlier = await this.#earlier(...digests, find);
    if (earlier) return earlier;
    try {
      return await make((tx, madeId) => this.#write(tx, ...digests, madeId));
    } catch (error) {
      // The try that won may have made this one fail sooner, as by taking its name.
      const winner = await this.#earlier(...digests, find);
      if (winner) return winner;
      throw error;
    }
  }

  async #earlier<T>(key: string, body: string, find: Creation<T>["find"]): Promise<T | undefined> {
    const [receipt] = await this.db.query<{ body_digest: string; made_id: string }>(
      "SELECT body_digest, made_id FROM tidemark.receipts WHERE key_digest = $1",
      [key],
    );
    if (!receipt) return undefined;
    const { body_digest, made_id } = receipt;
    const made = await find(made_id).catch(async (error) => {
      if (!(error instanceof TidemarkError && error.kind === "not-found")) throw error;
      await this.db.query("DELETE FROM tidemark.receipts WHERE key_digest = $1 AND made_id = $2", [key, made_id]);
      return undefined;
    });
    if (!made || body_digest === body) return made;
    const message = `An earlier request with this Idempotency-Key and other contents has made ${made_id}. Change that, or start a new request.`;
    throw new TidemarkError("IdempotencyKeyReused", "invalid", message);
  }

  /** Each new receipt clears away some old ones, so no service has to. */
  async #write(tx: Queryable, key: string, body: string, madeId: string): Promise<void> {
    const written = await tx.query(
      `WITH cleared AS (
         DELETE FROM tidemark.receipts WHERE key_digest IN (
           SELECT key_digest FROM tidemark.receipts WHERE created_at < now() - make_interval(hours => $4)
           LIMIT 100 FOR UPDATE SKIP LOCKED)
       )
       INSERT INTO tidemark.receipts (key_digest, body_digest, made_id) VALUES ($1, $2, $3)
       ON CONFLICT DO NOTHING RETURNING made_id`,
      [key, body, madeId, KEPT_HOURS],
    );
    if (written.length > 0) return;
    throw new TidemarkError("RequestRepeated", "conflict", "Another request has this Idempotency-Key. Try again.");
  }
}
