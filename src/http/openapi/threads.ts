import { z } from "zod";
import * as assistant from "../../client/wire/assistants.js";
import * as state from "../../client/wire/state.js";
import * as thread from "../../client/wire/threads.js";
import { type Area, once, operation } from "./operation.js";

const ASSISTANT = "/assistants/{assistant_id}";
const THREAD = "/threads/{thread_id}";
const PIN = `${THREAD}/checkpoints/{checkpoint_id}/pin`;

export const assistants: Area = {
  name: "Assistants",
  description: "An agent or a graph with settings. An agent's name stands for its default assistant's id.",
  operations: [
    operation("POST /assistants", "createAssistant", "Assistant", { body: assistant.newAssistant, headers: once }),
    operation("POST /assistants/search", "searchAssistants", ["SelectedAssistant"], { body: assistant.search }),
    operation("POST /assistants/count", "countAssistants", "Count", { body: assistant.filter }),
    operation(`GET ${ASSISTANT}`, "getAssistant", "Assistant"),
    operation(`PATCH ${ASSISTANT}`, "updateAssistant", "Assistant", { body: assistant.changes }),
    operation(`DELETE ${ASSISTANT}`, "deleteAssistant", null, { query: assistant.deleting }),
    operation(`POST ${ASSISTANT}/versions`, "listVersions", ["AssistantVersion"], { body: assistant.versionSearch }),
    operation(`POST ${ASSISTANT}/latest`, "setLatestVersion", "Assistant", { body: assistant.versionChoice }),
    operation(`GET ${ASSISTANT}/graph`, "drawGraph", "Drawing", { query: assistant.drawingOptions }),
    operation(`GET ${ASSISTANT}/schemas`, "getSchemas", "Schemas"),
    operation(`GET ${ASSISTANT}/subgraphs`, "listSubgraphs", "Subgraphs", { query: assistant.subgraphOptions }),
    operation(`GET ${ASSISTANT}/subgraphs/{namespace}`, "getSubgraph", "Subgraphs", {
      query: assistant.subgraphOptions,
    }),
  ],
};

export const threads: Area = {
  name: "Threads",
  description: "A conversation, with its state and its files. Its runs take turns.",
  operations: [
    operation("POST /threads", "createThread", "Thread", { body: thread.newThread, headers: once }),
    operation("POST /threads/search", "searchThreads", ["SelectedThread"], { body: thread.search }),
    operation("POST /threads/count", "countThreads", "Count", { body: thread.filter }),
    operation("POST /threads/prune", "pruneThreads", "PruneReport", { body: thread.pruned }),
    operation(`GET ${THREAD}`, "getThread", "Thread"),
    operation(`PATCH ${THREAD}`, "updateThread", "Thread", {
      body: thread.changes,
      headers: z.object({ Prefer: z.literal("return=minimal").optional() }),
      also: { 204: "With `Prefer: return=minimal`." },
    }),
    operation(`DELETE ${THREAD}`, "deleteThread", null),
    operation(`POST ${THREAD}/copy`, "forkThread", "Thread", { body: thread.copying, headers: once }),
    operation(`POST ${THREAD}/rewind`, "rewindThread", "Thread", { body: state.reference }),
  ],
};

export const states: Area = {
  name: "State",
  description: "A thread's values at each checkpoint. A checkpoint's id may be `latest`.",
  operations: [
    operation(`GET ${THREAD}/state`, "getState", "ThreadState", { query: state.showing }),
    operation(`GET ${THREAD}/state/{checkpoint_id}`, "getStateAtCheckpoint", "ThreadState", { query: state.showing }),
    operation(`POST ${THREAD}/state/checkpoint`, "findState", "ThreadState", { body: state.lookUp }),
    operation(`POST ${THREAD}/state`, "updateState", "StateChange", { body: state.stateChange }),
    operation(`PATCH ${THREAD}/state`, "updateStateMetadata", null, { body: state.metadataChange }),
    operation(`GET ${THREAD}/history`, "getHistory", ["ThreadState"], { query: state.listing }),
    operation(`POST ${THREAD}/history`, "searchHistory", ["ThreadState"], { body: state.history }),
    operation(`GET ${THREAD}/checkpoints`, "listCheckpoints", ["Checkpoint"], { query: state.listing }),
    operation(`PUT ${PIN}`, "pinCheckpoint", "Pin"),
    operation(`DELETE ${PIN}`, "unpinCheckpoint", "Pin"),
  ],
};
