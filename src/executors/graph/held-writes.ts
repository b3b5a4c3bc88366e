// LangGraph takes "continue from this checkpoint" to mean "go past whatever it stopped for", and gives an answer to
// whichever interrupt is stored as pending. So a pause must not be stored before the run's outcome is: an attempt that
// followed a crash in between would run straight through it.
import type { CheckpointPendingWrite, PendingWrite } from "@langchain/langgraph-checkpoint";

const NO_TASK = "00000000-0000-0000-0000-000000000000";

/** A call to the checkpointer that has been put off. */
export interface Held {
  namespace: string;
  store(): Promise<void>;
  /** It records an interrupt, or an answer that no task has finished with yet. */
  pause?: boolean;
  checkpointId?: string;
  writes?: CheckpointPendingWrite[];
}

export function pausesOrAnswers(writes: PendingWrite[], taskId: string): boolean {
  const channels = writes.map(([channel]) => channel);
  if (channels.includes("__interrupt__")) return true;
  return channels.includes("__resume__") && (taskId === NO_TASK || channels.every((name) => name === "__resume__"));
}

function isWithin(inner: string, outer: string): boolean {
  return outer === "" || inner === outer || inner.startsWith(`${outer}|`);
}

/** Makes calls to a checkpointer one after another, and keeps those that are put off. */
export class HeldWrites {
  #held: Held[] = [];
  #last: Promise<void> = Promise.resolve();

  add(held: Held): void {
    this.#held.push(held);
  }

  /** After one call has failed, all later ones do. */
  run(store: () => Promise<void>): Promise<void> {
    this.#last = this.#last.then(store);
    return this.#last;
  }

  /** Resolves once these, and all calls before them, have been made. */
  release(wanted: (held: Held) => boolean): Promise<void> {
    const all = this.#held;
    this.#held = all.filter((held) => !wanted(held));
    const released = all.filter(wanted);
    return this.run(async () => {
      for (const { store } of released) await store();
    });
  }

  /** A new checkpoint shows that its graph's step is over, and that the graphs around it did not stop before theirs. */
  passedBy(namespace: string): Promise<void> {
    return this.release(
      (held) => isWithin(held.namespace, namespace) || (!held.pause && isWithin(namespace, held.namespace)),
    );
  }

  /** A top-level checkpoint's writes as they will be once those that are held are stored. */
  over(stored: CheckpointPendingWrite[], checkpointId: string): CheckpointPendingWrite[] {
    const added = this.#held.flatMap((held) =>
      held.namespace === "" && held.checkpointId === checkpointId ? (held.writes ?? []) : [],
    );
    const replaced = new Set(added.map(([task, channel]) => `${task} ${channel}`));
    return [...stored.filter(([task, channel]) => !replaced.has(`${task} ${channel}`)), ...added];
  }
}
