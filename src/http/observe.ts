import { type Context, context, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import type { Log } from "../platform/lifecycle/log.js";
import { contextOf, tracer } from "../platform/lifecycle/tracing.js";
import type { Metrics } from "../workflows/operations/metrics.js";
import type { Call, Environment } from "./context.js";

/** The route's pattern, which unlike the path holds nothing of the caller's. */
function routeOf(c: Call): string {
  return matchedRoutes(c).find(({ method }) => method !== "ALL")?.path ?? "other";
}

/** What a line in the log says of a request. */
export function describeRequest(c: Call): object {
  return { method: c.req.method, route: routeOf(c), thread_id: c.req.param("thread"), run_id: c.req.param("run") };
}

/** An application that mounts the server may have begun a span for this request. */
function parentOf(c: Call): Context {
  return trace.getActiveSpan()?.isRecording() ? context.active() : contextOf(c.req.header("traceparent"));
}

/** Gives each request a span, a time in the metrics and a line in the debug log. */
export function observeRequests(metrics: Metrics, log: Log): MiddlewareHandler<Environment> {
  return (c, next) => {
    const [method, route, started] = [c.req.method, routeOf(c), performance.now()];
    const options = { kind: SpanKind.SERVER, attributes: { "http.request.method": method, "http.route": route } };
    return tracer().startActiveSpan(`${method} ${route}`, options, parentOf(c), async (span) => {
      try {
        await next();
        const { status } = c.res;
        const ms = performance.now() - started;
        metrics.requestTime.observe({ method, route, status }, ms / 1000);
        log.debug({ ...describeRequest(c), status, ms: Math.round(ms) }, "Request");
        span.setAttribute("http.response.status_code", status);
        if (status >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
      } finally {
        span.end();
      }
    });
  };
}
