import { z } from "zod";
import { lookUp } from "../../client/wire/store.js";
import { execution, paging, stepChoice } from "../../client/wire/workspaces.js";
import * as memory from "../../engine/memory/memory.js";
import { type Area, type Operation, operation } from "./operation.js";

const BYTES = "application/octet-stream";
const path = z.string().describe("Relative to /workspace.");

/** The routes that read the files at `base`. `owner` is the noun in their names. */
export function workspaceOperations(base: string, owner: string, query: z.ZodObject = z.object({})): Operation[] {
  const from = z.string().optional().describe("A checkpoint's id. The default is the pinned commit.");
  return [
    operation(`GET ${base}/tree`, `list${owner}Folder`, "Folder", {
      query: query.extend({ path: path.optional(), after: z.string().optional(), ...paging.shape }),
    }),
    operation(`GET ${base}/file`, `get${owner}File`, BYTES, { query: query.extend({ path }) }),
    operation(`GET ${base}/archive`, `get${owner}Archive`, "application/gzip", { query }),
    operation(`GET ${base}/patch`, `get${owner}Patch`, "text/x-diff", { query: query.extend({ from }) }),
    operation(`GET ${base}/bundle`, `get${owner}Bundle`, BYTES, { query }),
    operation(`POST ${base}/exec`, `executeIn${owner}Copy`, "Report", {
      query,
      body: execution,
      note: "The command runs in a sandbox, on a copy of the files that is then thrown away.",
    }),
  ];
}

const OF_RUN = "/threads/{thread_id}/runs/{run_id}/workspace";
const OF_CHECKPOINT = "/threads/{thread_id}/checkpoints/{checkpoint_id}/workspace";

export const workspaces: Area = {
  name: "Workspaces",
  description: "A coding agent's files, as a run or a checkpoint left them.",
  operations: [
    operation(`GET ${OF_RUN}`, "getRunWorkspace", "Workspace", { query: stepChoice }),
    ...workspaceOperations(OF_RUN, "Run", stepChoice),
    operation(`GET ${OF_CHECKPOINT}`, "getCheckpointWorkspace", "Workspace"),
    ...workspaceOperations(OF_CHECKPOINT, "Checkpoint"),
  ],
};

// The routes rename these fields before `Memory` checks them.
const { prefix: namespace_prefix, refreshTtl: refresh_ttl, ...search } = memory.search.shape;
const { maxDepth: max_depth, ...namespaces } = memory.namespaces.shape;

export const store: Area = {
  name: "Store",
  description: "Long-term memory, which an owner's threads share.",
  operations: [
    operation("PUT /store/items", "putItem", null, { body: memory.write }),
    operation("GET /store/items", "getItem", "ItemOrNull", {
      query: lookUp,
      note: "Dots join the namespace's labels.",
    }),
    operation("DELETE /store/items", "deleteItem", null, { body: memory.address }),
    operation("POST /store/items/search", "searchItems", "Items", {
      body: z.object({ namespace_prefix, refresh_ttl, ...search }),
    }),
    operation("POST /store/namespaces", "listNamespaces", "Namespaces", {
      body: z.object({ ...namespaces, max_depth }),
    }),
  ],
};
