import { Hono } from "hono";
import type { z } from "zod";
import { history, listing, lookUp, metadataChange, showing, stateChange } from "../../client/wire/state.js";
import { describeCheckpoint, type StatePlace } from "../../engine/threads/state-view.js";
import type { Thread } from "../../engine/threads/threads.js";
import { sizeOf, skippedIn } from "../../engine/workspaces/workspaces.js";
import type { Checkpoint } from "../../storage/checkpoints/rows.js";
import { Screen } from "../access/screen.js";
import type { Call, Environment, Services } from "../context.js";
import { readBody, readQuery } from "../requests.js";

function summarise({ head_id }: Thread, checkpoint: Checkpoint): object {
  const {
    checkpointId: checkpoint_id,
    parentId: parent_id,
    createdAt: created_at,
    snapshots,
    addedSize: added_size,
  } = checkpoint;
  const size = snapshots && { ...sizeOf(snapshots.workspace), skipped_count: skippedIn(snapshots).skipped_count };
  const current = checkpoint_id === head_id;
  return { checkpoint_id, parent_id, created_at, current, ...describeCheckpoint(checkpoint), ...size, added_size };
}

export function stateRoutes(services: Services): Hono<Environment> {
  const { threads, states, stateEdits } = services;
  const screen = (c: Call): Screen => new Screen(services, c.var.principal);
  const threadId = (c: Call): string => c.req.param("thread") ?? "";
  const find = (c: Call): Promise<Thread> => threads.get(c.var.principal, threadId(c));

  async function stateAt(c: Call, where: StatePlace, { subgraphs }: { subgraphs?: boolean }): Promise<Response> {
    return c.json(await screen(c).state(await find(c), { ...where, subgraphs }));
  }

  async function historyOf(c: Call, { checkpoint, ...query }: z.output<typeof history>): Promise<Response> {
    const thread = await find(c);
    // An id narrows a history to that one checkpoint.
    if (checkpoint?.checkpoint_id) return c.json([await screen(c).state(thread, checkpoint)]);
    return c.json(await screen(c).history(thread, { ...query, checkpoint_ns: checkpoint?.checkpoint_ns }));
  }

  return new Hono<Environment>()
    .get("/:thread/state", (c) => stateAt(c, {}, readQuery(c, showing)))
    .get("/:thread/state/:checkpoint", (c) =>
      stateAt(c, { checkpoint_id: c.req.param("checkpoint") }, readQuery(c, showing)),
    )
    .post("/:thread/state/checkpoint", async (c) => {
      const body = await readBody(c, lookUp);
      return stateAt(c, body.checkpoint ?? {}, body);
    })
    .post("/:thread/state", async (c) => {
      const { checkpoint, checkpoint_id, ...change } = await readBody(c, stateChange);
      const where = { ...checkpoint, checkpoint_id: checkpoint?.checkpoint_id ?? checkpoint_id };
      const made = await stateEdits.update(c.var.principal, threadId(c), {
        ...where,
        supersteps: [{ updates: [change] }],
      });
      // The SDK's types promise a config, and other servers send a checkpoint.
      return c.json({ checkpoint: made, configurable: made });
    })
    .patch("/:thread/state", async (c) => {
      await threads.update(c.var.principal, threadId(c), (await readBody(c, metadataChange)).metadata);
      return c.body(null, 204);
    })
    .get("/:thread/history", (c) => historyOf(c, readQuery(c, listing)))
    .post("/:thread/history", async (c) => historyOf(c, await readBody(c, history)))
    .get("/:thread/checkpoints", async (c) => {
      const query = readQuery(c, listing);
      const thread = await find(c);
      return c.json((await states.checkpoints(thread, query)).map((checkpoint) => summarise(thread, checkpoint)));
    })
    .on(["PUT", "DELETE"], "/:thread/checkpoints/:checkpoint/pin", async (c) => {
      const { thread, checkpoint } = c.req.param();
      const changed = await threads.pin(c.var.principal, thread, checkpoint, c.req.method === "PUT");
      return c.json({ checkpoint_id: changed.checkpointId, pinned: changed.pinned });
    });
}
