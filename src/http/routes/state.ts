import { z } from "zod";
import * as wire from "../../client/wire/state.js";
import type { StateEdits } from "../../engine/threads/state-edits.js";
import { describeCheckpoint, type StatePlace, type StateView } from "../../engine/threads/state-view.js";
import type { ThreadStates } from "../../engine/threads/states.js";
import type { Thread, Threads } from "../../engine/threads/threads.js";
import { sizeOf, skippedIn } from "../../engine/workspaces/workspaces.js";
import { mapItems } from "../../platform/db/listing.js";
import type { Principal } from "../../platform/principal.js";
import type { Checkpoint } from "../../storage/checkpoints/rows.js";
import type { ScreenFor } from "../access/screen.js";
import * as events from "../access/thread-events.js";
import { area, type Route, type Sent } from "../route.js";

const route = area("State", "A thread's values at each checkpoint. A checkpoint's id may be `latest`.");

function summarise({ head_id }: Thread, checkpoint: Checkpoint): Sent<wire.Checkpoint> {
  const { checkpointId, snapshots } = checkpoint;
  return {
    checkpoint_id: checkpointId,
    parent_id: checkpoint.parentId,
    created_at: checkpoint.createdAt,
    current: checkpointId === head_id,
    ...describeCheckpoint(checkpoint),
    ...(snapshots && { ...sizeOf(snapshots.workspace), skipped_count: skippedIn(snapshots).skipped_count }),
    added_size: checkpoint.addedSize,
    format: checkpoint.format,
  };
}

interface Parts {
  threads: Threads;
  states: ThreadStates;
  stateEdits: StateEdits;
  screenFor: ScreenFor;
}

export function stateRoutes({ threads, states, stateEdits, screenFor }: Parts): Route[] {
  async function stateAt(
    principal: Principal,
    threadId: string,
    where: StatePlace & { subgraphs?: boolean },
  ): Promise<StateView> {
    return screenFor(principal).state(await threads.get(principal, threadId), where);
  }

  async function historyOf(
    principal: Principal,
    threadId: string,
    { checkpoint, ...query }: z.output<typeof wire.history>,
  ): Promise<StateView[] | AsyncIterable<StateView>> {
    // An id narrows a history to that one checkpoint.
    if (checkpoint?.checkpoint_id) return [await stateAt(principal, threadId, checkpoint)];
    const thread = await threads.get(principal, threadId);
    return screenFor(principal).history(thread, { ...query, checkpoint_ns: checkpoint?.checkpoint_ns });
  }

  const pinning = (method: "PUT" | "DELETE", name: string): Route =>
    route(`${method} /threads/:thread/checkpoints/:checkpoint/pin`, {
      name,
      access: ["owner", events.update],
      answer: wire.Pin,
      async handle({ principal, params }) {
        const changed = await threads.pin(principal, params.thread, params.checkpoint, method === "PUT");
        return { checkpoint_id: changed.checkpointId, pinned: changed.pinned };
      },
    });

  return [
    route("GET /threads/:thread/state", {
      name: "getState",
      access: ["reader", events.read],
      query: wire.showing,
      answer: wire.ThreadState,
      handle: ({ principal, params, query }) => stateAt(principal, params.thread, query),
    }),
    route("GET /threads/:thread/state/:checkpoint", {
      name: "getStateAtCheckpoint",
      access: ["reader", events.read],
      query: wire.showing,
      answer: wire.ThreadState,
      handle: ({ principal, params, query }) =>
        stateAt(principal, params.thread, { ...query, checkpoint_id: params.checkpoint }),
    }),
    route("POST /threads/:thread/state/checkpoint", {
      name: "findState",
      access: ["reader", events.read],
      addsNothing: true,
      body: wire.lookUp,
      answer: wire.ThreadState,
      handle: ({ principal, params, body }) =>
        stateAt(principal, params.thread, { ...body.checkpoint, subgraphs: body.subgraphs }),
    }),
    route("POST /threads/:thread/state", {
      name: "updateState",
      access: ["writer", events.update],
      body: wire.stateChange,
      answer: wire.StateChange,
      async handle({ principal, params, body: { checkpoint, checkpoint_id, ...change } }) {
        const where = { ...checkpoint, checkpoint_id: checkpoint?.checkpoint_id ?? checkpoint_id };
        const made = await stateEdits.update(principal, params.thread, {
          ...where,
          supersteps: [{ updates: [change] }],
        });
        // The SDK's types promise a config, and other servers send a checkpoint.
        return { checkpoint: made as wire.CheckpointAddress, configurable: made };
      },
    }),
    route("PATCH /threads/:thread/state", {
      name: "updateStateMetadata",
      access: ["owner", events.patch],
      body: wire.metadataChange,
      answer: null,
      handle: ({ principal, params, body }) => threads.update(principal, params.thread, body.metadata),
    }),
    route("GET /threads/:thread/history", {
      name: "getHistory",
      access: ["reader", events.read],
      query: wire.listing,
      answer: z.array(wire.ThreadState),
      handle: ({ principal, params, query }) => historyOf(principal, params.thread, query),
    }),
    route("POST /threads/:thread/history", {
      name: "searchHistory",
      access: ["reader", events.read],
      addsNothing: true,
      body: wire.history,
      answer: z.array(wire.ThreadState),
      handle: ({ principal, params, body }) => historyOf(principal, params.thread, body),
    }),
    route("GET /threads/:thread/checkpoints", {
      name: "listCheckpoints",
      access: ["reader", events.read],
      query: wire.listing,
      answer: z.array(wire.Checkpoint),
      async handle({ principal, params, query }) {
        const thread = await threads.get(principal, params.thread);
        return mapItems(states.checkpoints(thread, query), (checkpoint) => summarise(thread, checkpoint));
      },
    }),
    pinning("PUT", "pinCheckpoint"),
    pinning("DELETE", "unpinCheckpoint"),
  ];
}
