import { z } from "zod";
import * as wire from "../../client/wire/operations.js";
import type { Operations } from "../../workflows/operations/operations.js";
import type { Replicas } from "../../workflows/operations/replicas.js";
import type { StorageSamples } from "../../workflows/operations/storage-samples.js";
import { noEvent } from "../access/review.js";
import * as events from "../access/thread-events.js";
import type { Route } from "../route.js";
import { serverRoute } from "./server.js";

export function operationsRoutes(operations: Operations, replicas: Replicas, samples: StorageSamples): Route[] {
  return [
    serverRoute("GET /operations", {
      name: "reportOperations",
      access: ["operator", events.summarise],
      query: wire.reportQuery,
      answer: wire.Operations,
      handle: ({ principal, query }) => operations.report(principal, { ...query, owner: query.owner ?? null }),
    }),
    serverRoute("GET /operations/replicas", {
      name: "listReplicas",
      access: ["operator", noEvent],
      answer: z.array(wire.Replica),
      handle: () => replicas.list(),
    }),
    serverRoute("GET /operations/storage", {
      name: "listStorageSamples",
      access: ["operator", events.summarise],
      query: wire.period,
      answer: z.array(wire.StorageSample),
      handle: ({ query }) => samples.list(query.owner ?? null, query.hours),
    }),
  ];
}
