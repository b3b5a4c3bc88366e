import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import type { Journal } from "../../engine/runs/agent.js";
import type { Queryable } from "../../platform/db/database.js";
import { GRAPH_FORMAT } from "../../storage/checkpoints/graph/formats.js";
import { JournalSaver } from "./saver/journal-saver.js";
import { reviving } from "./values/reviving.js";

/** Where a server's graphs keep LangGraph's checkpoints. */
export interface Checkpointer {
  readonly format: string;
  /** A saver for the journal's thread. `onlyShown` promises that nothing will change the values that it reads. */
  saverFor(journal: Journal, onlyShown: boolean): BaseCheckpointSaver;
  /** Called before anything is stored for a thread. */
  adopt(threadId: string, hasState: boolean, signal?: AbortSignal): Promise<void>;
}

export function ownCheckpointer(db: Queryable): Checkpointer {
  return {
    format: GRAPH_FORMAT,
    saverFor: (journal, onlyShown) => new JournalSaver(db, journal, onlyShown),
    adopt: async () => {},
  };
}

export function otherCheckpointer(external: Checkpointer): Checkpointer {
  return {
    format: external.format,
    saverFor: (journal, onlyShown) => reviving(external.saverFor(journal, onlyShown)),
    adopt: (threadId, hasState, signal) => external.adopt(threadId, hasState, signal),
  };
}
