// The `assistants`, `crons` and `store` events of an Auth's handlers.

import { randomUUID } from "node:crypto";
import { contains } from "../../engine/access/filters.js";
import type { AuthEvent } from "../../engine/access/handlers.js";
import type { Crons } from "../../engine/crons/crons.js";
import { address } from "../../engine/memory/memory.js";
import { TidemarkError, unlessNotFound } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { userOf } from "../../platform/principal.js";
import { check } from "../requests.js";
import { askWithMetadata, idOf, type Review, type Reviewed } from "./review.js";
import { reviewRun } from "./thread-events.js";

function requireMatch(noun: "Assistant" | "Cron", id: string, metadata: JsonObject, filter?: JsonObject): void {
  if (!filter || contains(metadata, filter)) return;
  throw new TidemarkError(`${noun}NotFound`, "not-found", `There is no ${noun.toLowerCase()} "${id}".`);
}

function onAssistant(action: "read" | "update" | "delete"): Review {
  return async ({ ask, assistants, principal, params, query, body }) => {
    const { assistant_id, metadata } = await assistants.get(principal, params.assistant ?? "");
    const filter = await (action === "update"
      ? askWithMetadata(ask, "assistants:update", body, { ...body, assistant_id })
      : ask(`assistants:${action}`, { assistant_id }));
    requireMatch("Assistant", assistant_id, metadata, filter);
    // The route finds the threads by a search, which the filter narrows.
    return action === "delete" && query.has("delete_threads") ? ask("threads:delete", {}) : undefined;
  };
}

const createAssistant: Review = async ({ ask, assistants, principal, body }) => {
  body.assistant_id ??= randomUUID();
  const id = idOf(body.assistant_id) ?? "";
  const filter = await askWithMetadata(ask, "assistants:create", body, { ...body, assistant_id: id });
  const existing = filter && (await assistants.get(principal, id).catch(unlessNotFound));
  if (!filter || !existing || contains(existing.metadata, filter)) return;
  throw new TidemarkError("AssistantExists", "conflict", `Assistant ${id} already exists.`);
};

function searching(event: AuthEvent): Review {
  return ({ ask, body }) => ask(event, structuredClone(body));
}

export const assistantEvents = {
  create: createAssistant,
  read: onAssistant("read"),
  update: onAssistant("update"),
  remove: onAssistant("delete"),
  search: searching("assistants:search"),
};

/** No handler is at hand when a cron fires, so its runs are asked about whenever it is saved. */
async function reviewTicks(call: Reviewed, saved: JsonObject, threadId: string | null): Promise<void> {
  const { body } = call;
  const metadata = { ...(saved.metadata as JsonObject), ...(body.metadata as JsonObject) };
  const options = await reviewRun(call, { ...saved, ...body, metadata }, threadId);
  for (const key of ["metadata", "input", "config", "context"]) body[key] = options[key];
}

export const createCron: Review = async (call) => {
  const { ask, principal, params, body } = call;
  const { schedule, end_time } = body;
  const fields = { payload: body, schedule, end_time, thread_id: idOf(params.thread) };
  await askWithMetadata(ask, "crons:create", body, { ...fields, user_id: userOf(principal).identity });
  if (body.assistant_id) await reviewTicks(call, {}, params.thread ?? null);
};

export function onCron(action: "read" | "update" | "delete", crons: Crons): Review {
  return async (call) => {
    const { ask, principal, params, body } = call;
    const { cron_id, metadata, payload, assistant_id, thread_id } = await crons.get(principal, params.cron ?? "");
    const pausing = body.enabled === false && Object.keys(body).length === 1;
    const filter = await (action === "update" && !pausing
      ? askWithMetadata(ask, "crons:update", body, { cron_id, payload: body, schedule: body.schedule })
      : ask(`crons:${action}`, { cron_id }));
    requireMatch("Cron", cron_id, metadata, filter);
    if (action !== "update" || pausing) return;
    body.assistant_id = assistant_id;
    await reviewTicks(call, { ...payload, metadata }, thread_id);
  };
}

export const searchCrons: Review = searching("crons:search");

/** `field` is what the body calls the namespace. */
function onStore(event: AuthEvent, field: string): Review {
  return async ({ ask, body }) => {
    const value = { ...body, namespace: body[field] };
    const filter = await ask(event, value);
    Object.assign(body, value, { [field]: value.namespace });
    return filter;
  };
}

const getItem: Review = async ({ ask, query }) => {
  const value = { namespace: query.get("namespace")?.split(".").filter(Boolean) ?? [], key: query.get("key") };
  const filter = await ask("store:get", value);
  // A dot in a label that the handler added would otherwise lead to another namespace.
  check(address.shape.namespace, value.namespace, "namespace");
  query.set("namespace", value.namespace.join("."));
  if (value.key !== null) query.set("key", value.key);
  return filter;
};

export const storeEvents = {
  get: getItem,
  put: onStore("store:put", "namespace"),
  remove: onStore("store:delete", "namespace"),
  search: onStore("store:search", "namespace_prefix"),
  namespaces: onStore("store:list_namespaces", "prefix"),
};
