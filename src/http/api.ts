import { Hono } from "hono";
import { HandlerRefusal } from "../engine/access/refusals.js";
import { LimitReached } from "../engine/limits/limit-reached.js";
import { VERSION } from "../platform/version.js";
import { authorise } from "./access/authorise.js";
import { type AccessOptions, access } from "./access/sign-in.js";
import type { Environment, Services } from "./context.js";
import { toFailure } from "./errors.js";
import { limited } from "./limited.js";
import { crossOrigin, customRoutes, originTest, routePath } from "./mounting.js";
import { describeRequest, observeRequests } from "./observe.js";
import { needsRoom } from "./room.js";
import { accessRoutes } from "./routes/access.js";
import { approvalRoutes } from "./routes/approvals.js";
import { assistantRoutes } from "./routes/assistants.js";
import { companyRoutes } from "./routes/company.js";
import { consoleRoutes } from "./routes/console.js";
import { cronRoutes } from "./routes/crons.js";
import { healthRoutes, metricsRoutes } from "./routes/health.js";
import { type Monitoring, monitoringRoutes } from "./routes/monitoring.js";
import { operationsRoutes } from "./routes/operations.js";
import { referenceRoutes } from "./routes/reference.js";
import { runRoutes } from "./routes/runs.js";
import { stateRoutes } from "./routes/state.js";
import { statelessRoutes } from "./routes/stateless.js";
import { storageRoutes } from "./routes/storage.js";
import { storeRoutes } from "./routes/store.js";
import { streamRoutes } from "./routes/streams.js";
import { threadRoutes } from "./routes/threads.js";
import { usageRoutes } from "./routes/usage.js";
import { userRoutes } from "./routes/users.js";
import { webhookRoutes } from "./routes/webhooks.js";
import { workspaceRoutes } from "./routes/workspaces.js";

/** Clients switch features on by these. */
const FLAGS = { assistants: true, crons: true, stream_lifecycle: true, stream_namespaces: true, strict_resume: true };

/** The HTTP API. A replica that is only a worker answers its probes and `/metrics`, and nothing else. */
export function createApi(
  services: Services,
  options: AccessOptions & { workerOnly: boolean; console: boolean; monitoring: Monitoring },
): Hono<Environment> {
  const api = new Hono<Environment>({ getPath: routePath(services.http) });
  api.onError((error, c) => {
    const { status, body } = toFailure(error, services.log, describeRequest(c));
    if (error instanceof LimitReached) c.header("retry-after", String(error.retryAfterSeconds));
    if (error instanceof HandlerRefusal) for (const [name, value] of error.headers) c.header(name, value);
    return c.json(body, status);
  });
  api.notFound((c) => {
    const message = options.workerOnly
      ? "This replica is only a worker."
      : `There is no ${c.req.method} ${c.req.path.slice(0, 200)}.`;
    return c.json({ error: "RouteNotFound", message }, 404);
  });
  api.use(crossOrigin(services.http));
  api.route("/", healthRoutes(services));
  const guard = access(
    { ...options, proxies: services.limits.proxies, allowsOrigin: originTest(services.http) },
    services.revokedUsers,
  );
  if (options.workerOnly) return api.use("/metrics", guard, authorise(services)).route("/", metricsRoutes(services));

  return api
    .route("/", consoleRoutes(services, options.console))
    .use(observeRequests(services))
    .route("/", referenceRoutes(services))
    .use(guard)
    .use("/metrics", authorise(services))
    .route("/", metricsRoutes(services))
    .use(limited(services.limits))
    .route("/", customRoutes(services.http, services.app))
    .use(authorise(services))
    .use(needsRoom(services))
    .route("/", accessRoutes(services))
    .route("/", userRoutes(services))
    .get("/info", (c) => c.json({ version: VERSION, flags: FLAGS }))
    .route("/", cronRoutes(services))
    .route("/company", companyRoutes(services))
    .route("/operations", operationsRoutes(services))
    .route("/usage", usageRoutes(services))
    .route("/", monitoringRoutes(services, options.monitoring))
    .route("/approvals", approvalRoutes(services))
    .route("/assistants", assistantRoutes(services))
    .route("/runs/webhooks", webhookRoutes(services))
    .route("/runs", statelessRoutes(services))
    .route("/threads", threadRoutes(services))
    .route("/threads", stateRoutes(services))
    .route("/threads", streamRoutes(services))
    .route("/threads/:thread/runs", runRoutes(services))
    .route("/threads/:thread/runs/:run/workspace", workspaceRoutes(services))
    .route("/threads/:thread/checkpoints/:checkpoint/workspace", workspaceRoutes(services))
    .route("/store", storeRoutes(services))
    .route("/storage", storageRoutes(services));
}
