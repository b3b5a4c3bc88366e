import type { Database, Queryable } from "../../platform/db/database.js";
import { DocumentReader } from "../../platform/db/documents.js";
import { type Checkpoint, findBase } from "../../storage/checkpoints/rows.js";
import type { Agent, OpenThread } from "../runs/agent.js";
import { RestWriter } from "../runs/rest-writer.js";
import { checkpointsOf } from "./history.js";
import type { StatePlace } from "./state-view.js";
import { requireCheckpoint, type Thread } from "./threads.js";

/** Reads a thread's head. Its agent is the one that made that, or else the one that its metadata names. */
export async function openThread(
  db: Database,
  agents: ReadonlyMap<string, Agent>,
  { thread_id: threadId, head_id: headId, metadata }: Thread,
): Promise<{ name?: string; agent?: Agent; opened: OpenThread }> {
  const documents = new DocumentReader(db, threadId, { keepAll: true });
  const head = headId ? await findBase(db, documents, threadId, headId) : undefined;
  const named = (head?.state.native as { agent?: unknown } | null)?.agent ?? metadata.graph_id;
  const name = typeof named === "string" ? named : undefined;
  const agent = name === undefined ? undefined : agents.get(name);
  const committer = new RestWriter(db, { threadId, headId, format: agent?.format ?? "" }, documents);
  const checkpoints = (before?: string): AsyncIterable<Checkpoint> => checkpointsOf(db, threadId, { before });
  return { name, agent, opened: { threadId, head, committer, checkpoints } };
}

/** The top level's checkpoints are those in the thread, whatever others its agent may have. */
export async function resolvePlace(db: Queryable, { thread_id }: Thread, where: StatePlace): Promise<StatePlace> {
  if (where.checkpoint_ns || !where.checkpoint_id) return where;
  const { checkpointId } = await requireCheckpoint(db, thread_id, where.checkpoint_id);
  return { ...where, checkpoint_id: checkpointId };
}
