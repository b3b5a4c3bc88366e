import { Hono } from "hono";
import { z } from "zod";
import type { Checkpoint } from "../checkpoints/rows.js";
import { sizeOf } from "../runs/workspaces.js";
import type { ThreadState } from "../threads/states.js";
import type { Thread } from "../threads/threads.js";
import type { Call, Environment, Services } from "./context.js";
import { id, page, readBody, readQuery, unsupported } from "./requests.js";

export const checkpointId = z.union([id, z.literal("latest")], { error: 'must be a UUID, or "latest".' });
export const reference = z.object({ checkpoint_id: checkpointId });
const history = z.object({
  limit: page.limit,
  before: z
    .union([
      id,
      reference.transform((to) => to.checkpoint_id),
      z.object({ configurable: reference }).transform((to) => to.configurable.checkpoint_id),
    ])
    .optional(),
  metadata: unsupported,
});

function describe({ runId, kind, pinned, removedAt, eventSeq }: Checkpoint): object {
  return { run_id: runId, kind, pinned, files_removed: removedAt !== null, event_seq: eventSeq };
}

function summarise({ head_id }: Thread, checkpoint: Checkpoint): object {
  const { checkpointId: checkpoint_id, parentId: parent_id, createdAt: created_at, snapshots } = checkpoint;
  const size = snapshots && sizeOf(snapshots.workspace);
  return { checkpoint_id, parent_id, created_at, current: checkpoint_id === head_id, ...describe(checkpoint), ...size };
}

export function stateToWire(thread_id: string, { checkpoint, values, tasks }: ThreadState): object {
  const at = (checkpoint_id: string | null): object => ({
    thread_id,
    checkpoint_ns: "",
    checkpoint_id,
    checkpoint_map: null,
  });
  return {
    values,
    next: tasks.map((task) => task.name),
    tasks: tasks.map((task) => ({ ...task, error: null, checkpoint: null, state: null })),
    checkpoint: at(checkpoint?.checkpointId ?? null),
    parent_checkpoint: checkpoint?.parentId ? at(checkpoint.parentId) : null,
    metadata: checkpoint ? { source: "loop", ...describe(checkpoint) } : {},
    created_at: checkpoint?.createdAt ?? null,
  };
}

export function stateRoutes({ threads, states }: Services): Hono<Environment> {
  const find = (c: Call): Promise<Thread> => threads.get(c.var.principal, c.req.param("thread") ?? "");

  async function stateAt(c: Call, checkpointId?: string): Promise<Response> {
    const thread = await find(c);
    const state = await (checkpointId ? states.at(thread, checkpointId) : states.head(thread));
    return c.json(stateToWire(thread.thread_id, state));
  }

  return new Hono<Environment>()
    .get("/:thread/state", (c) => stateAt(c))
    .get("/:thread/state/:checkpoint", (c) => stateAt(c, c.req.param("checkpoint")))
    .post("/:thread/state/checkpoint", async (c) => {
      const { checkpoint } = await readBody(c, z.object({ checkpoint: reference }));
      return stateAt(c, checkpoint.checkpoint_id);
    })
    .post("/:thread/history", async (c) => {
      const query = await readBody(c, history);
      const thread = await find(c);
      return c.json((await states.history(thread, query)).map((state) => stateToWire(thread.thread_id, state)));
    })
    .get("/:thread/checkpoints", async (c) => {
      const query = readQuery(c, z.object({ limit: page.limit, before: id.optional() }));
      const thread = await find(c);
      return c.json((await states.checkpoints(thread, query)).map((checkpoint) => summarise(thread, checkpoint)));
    })
    .on(["PUT", "DELETE"], "/:thread/checkpoints/:checkpoint/pin", async (c) => {
      const { thread, checkpoint } = c.req.param();
      const changed = await threads.pin(c.var.principal, thread, checkpoint, c.req.method === "PUT");
      return c.json({ checkpoint_id: changed.checkpointId, pinned: changed.pinned });
    });
}
