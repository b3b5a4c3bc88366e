import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import type { Committer } from "../../engine/runs/change.js";
import type { Queryable } from "../../platform/db/database.js";
import { GRAPH_FORMAT } from "../../storage/checkpoints/graph/formats.js";
import { ServerSaver } from "./saver/server-saver.js";
import { reviving } from "./values/reviving.js";

/** Where a server's graphs keep LangGraph's checkpoints. */
export interface Checkpointer {
  readonly format: string;
  /** A saver for the committer's thread. `onlyShown` promises that nothing will change the values that it reads. */
  saverFor(committer: Committer, onlyShown: boolean): BaseCheckpointSaver;
  /** Called before anything is stored for a thread. */
  adopt(threadId: string, hasState: boolean, signal?: AbortSignal): Promise<void>;
}

export function ownCheckpointer(db: Queryable): Checkpointer {
  return {
    format: GRAPH_FORMAT,
    saverFor: (committer, onlyShown) => new ServerSaver(db, committer, onlyShown),
    adopt: async () => {},
  };
}

export function otherCheckpointer(external: Checkpointer): Checkpointer {
  return {
    format: external.format,
    saverFor: (committer, onlyShown) => reviving(external.saverFor(committer, onlyShown)),
    adopt: (threadId, hasState, signal) => external.adopt(threadId, hasState, signal),
  };
}
