import { z } from "zod";
import * as approval from "../../client/wire/approvals.js";
import * as cron from "../../client/wire/crons.js";
import { cronChanges, newCron } from "../../client/wire/crons.js";
import * as run from "../../client/wire/runs.js";
import { runOptions } from "../../client/wire/runs.js";
import { STREAM_MODES, THREAD_MODES } from "../../client/wire/streams.js";
import * as webhook from "../../client/wire/webhooks.js";
import { command } from "../protocol/commands.js";
import { filter } from "../protocol/filter.js";
import { namespaceList, place } from "../streams/run-stream.js";
import { following } from "../wire/run-answers.js";
import { type Area, type Operation, once, operation } from "./operation.js";

const THREAD = "/threads/{thread_id}";
const RUN = `${THREAD}/runs/{run_id}`;
const CRON = "/runs/crons/{cron_id}";
const EVENTS = "text/event-stream";

const cursor = z.string().optional().describe("The stream resumes after this event. `-1` gives all of them.");
const resuming = z.object({ "Last-Event-ID": cursor });

/** What can be done with a run both on a thread and without one. */
function common(base: string, noun: string): Operation[] {
  const starting = { body: runOptions, headers: once };
  const modes = following.extend({
    stream_mode: z.array(z.enum(STREAM_MODES)).optional(),
    namespace: namespaceList.optional(),
    ...place.shape,
  });
  return [
    operation(`POST ${base}`, `create${noun}`, "Run", starting),
    operation(`POST ${base}/stream`, `createAndStream${noun}`, EVENTS, starting),
    operation(`POST ${base}/wait`, `createAndJoin${noun}`, "Outcome", starting),
    operation(`GET ${base}/{run_id}`, `get${noun}`, "Run"),
    operation(`GET ${base}/{run_id}/join`, `join${noun}`, "Outcome", { query: following }),
    operation(`GET ${base}/{run_id}/stream`, `stream${noun}`, EVENTS, { query: modes, headers: resuming }),
  ];
}

export const runs: Area = {
  name: "Runs",
  description: "One turn of an agent or a graph. A stateless run has a thread that is made for it.",
  operations: [
    ...common(`${THREAD}/runs`, "Run"),
    operation(`GET ${THREAD}/runs`, "listRuns", ["SelectedRun"], {
      query: run.listing.extend({ select: z.array(z.string()).optional() }),
    }),
    operation(`GET ${RUN}/attempts`, "listAttempts", ["Attempt"]),
    operation(`DELETE ${RUN}`, "deleteRun", null),
    operation(`POST ${RUN}/cancel`, "cancelRun", null, { query: run.cancelling, also: { 202: "Without `wait`." } }),
    ...common("/runs", "StatelessRun"),
    operation("POST /runs/batch", "createRuns", ["Run"], {
      body: run.batch.in.meta({ items: { $ref: "#/components/schemas/RunOptions" } }),
      headers: once,
      note: "All of them are accepted, or none.",
    }),
    operation("POST /runs/cancel", "cancelRuns", null, { body: run.selection, query: run.cancellingMany }),
  ],
};

export const streams: Area = {
  name: "Thread streams",
  description: "Events across a thread's runs, and the commands of the thread protocol.",
  operations: [
    operation(`GET ${THREAD}/stream`, "streamThread", EVENTS, {
      query: z.object({ stream_mode: z.array(z.enum(THREAD_MODES)).optional(), last_event_id: cursor }),
      headers: resuming,
    }),
    operation(`POST ${THREAD}/commands`, "sendCommand", "Reply", { body: command }),
    operation(`POST ${THREAD}/stream/events`, "subscribeToEvents", EVENTS, { body: filter }),
    operation(`GET ${THREAD}/stream/events`, "openSocket", null, {
      also: { 101: "The connection is now a WebSocket, which carries commands, replies and events." },
    }),
  ],
};

export const approvals: Area = {
  name: "Approvals",
  description: "Tool calls that wait for a person. A run with `command.resume` answers one.",
  operations: [operation("GET /approvals", "listApprovals", ["Approval"], { query: approval.listing })],
};

export const webhooks: Area = {
  name: "Webhooks",
  description:
    "The secret that signs them, and the calls that were given up. Each is kept for `webhooks.keepDays`, or until it is delivered.",
  operations: [
    operation("GET /runs/webhooks", "listWebhooks", ["Webhook"], { query: webhook.listing }),
    operation("POST /runs/webhooks/{run_id}/resend", "resendWebhook", "Webhook", {
      note: "It answers at once. The call then gets all of its tries again.",
    }),
    operation("DELETE /runs/webhooks/{run_id}", "deleteWebhook", null),
    operation("GET /runs/webhooks/secret", "getWebhookSecret", "WebhookSecret"),
    operation("POST /runs/webhooks/secret/rotate", "rotateWebhookSecret", "WebhookSecret", { body: webhook.rotation }),
  ],
};

export const crons: Area = {
  name: "Crons",
  description: "Runs on a schedule, on one thread or each on a new one.",
  operations: [
    operation(`POST ${THREAD}/runs/crons`, "createThreadCron", "Cron", { body: newCron, headers: once }),
    operation("POST /runs/crons", "createCron", "Cron", { body: newCron, headers: once }),
    operation("POST /runs/crons/search", "searchCrons", ["SelectedCron"], { body: cron.search }),
    operation("POST /runs/crons/count", "countCrons", "Count", { body: cron.filter }),
    operation(`GET ${CRON}`, "getCron", "Cron"),
    operation(`PATCH ${CRON}`, "updateCron", "Cron", { body: cronChanges }),
    operation(`DELETE ${CRON}`, "deleteCron", null),
  ],
};
