import { z } from "zod";
import * as wire from "../../client/wire/usage.js";
import type { UsageReports } from "../../engine/usage/reports.js";
import { noEvent } from "../access/review.js";
import type { Route } from "../route.js";
import { serverRoute } from "./server.js";

export function usageRoutes(usage: UsageReports): Route[] {
  return [
    serverRoute("GET /usage", {
      name: "getUsage",
      access: ["user", noEvent],
      query: wire.usageQuery,
      answer: z.array(wire.Usage),
      handle: ({ principal, query }) => usage.grouped(principal, query),
    }),
    serverRoute("POST /usage", {
      name: "reportJudgeUsage",
      access: ["user", noEvent],
      body: wire.judgeRequest,
      answer: wire.Cost,
      handle: ({ principal, body }) => usage.addJudge(principal, body),
    }),
  ];
}
