// Owners take turns at the slots. A run is ranked when it is admitted: one after the run that started last, or one after
// its owner's last waiting run of that agent if that is later. So a newcomer waits for at most one run of each other
// owner, an owner's runs keep their order, and no run waits for ever, since every start moves the newcomers' rank on.

/** A job's priority is a 32-bit number. Ranks begin again whenever nothing runs or waits. */
const LAST_RANK = 2 ** 31 - 1;

/** SQL for a new run's rank, from SQL for what it depends on. `unseen` is what `Arrivals` counts. */
export function rankOf({ owner, agent, due, unseen }: Record<"owner" | "agent" | "due" | "unseen", string>): string {
  return `least(${LAST_RANK}, 1 + ${unseen}::bigint + greatest(0,
    (SELECT queue_rank FROM tidemark.runs WHERE status = 'running' ORDER BY started_at DESC LIMIT 1),
    (SELECT queue_rank FROM tidemark.runs
     WHERE status = 'pending' AND NOT queued_message AND owner = ${owner} AND graph_id = ${agent} AND not_before <= ${due}
     ORDER BY queue_rank DESC LIMIT 1)))`;
}

/** Runs that are being stored at the same moment cannot see each other, and would all get one rank. */
export class Arrivals {
  readonly #storing = new Map<string, number>();

  /** Tells `store` how many of the owner's runs this replica is storing besides. */
  async count<T>(owner: string, store: (unseen: number) => Promise<T>): Promise<T> {
    const unseen = this.#storing.get(owner) ?? 0;
    this.#storing.set(owner, unseen + 1);
    try {
      return await store(unseen);
    } finally {
      const left = (this.#storing.get(owner) ?? 1) - 1;
      if (left > 0) this.#storing.set(owner, left);
      else this.#storing.delete(owner);
    }
  }
}
