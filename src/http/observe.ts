import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import type { MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import { contextOf, tracer } from "../lifecycle/tracing.js";
import type { Call, Environment, Services } from "./context.js";

/** The route's pattern, which unlike the path holds nothing of the caller's. */
function routeOf(c: Call): string {
  return matchedRoutes(c).find(({ method }) => method !== "ALL")?.path ?? "other";
}

/** Gives each request a span, a time in the metrics and a line in the debug log. */
export function observeRequests({ metrics, log }: Services): MiddlewareHandler<Environment> {
  return (c, next) => {
    const [method, route, started] = [c.req.method, routeOf(c), performance.now()];
    const options = { kind: SpanKind.SERVER, attributes: { "http.request.method": method, "http.route": route } };
    return tracer().startActiveSpan(
      `${method} ${route}`,
      options,
      contextOf(c.req.header("traceparent")),
      async (span) => {
        try {
          await next();
          const { status } = c.res;
          const ms = performance.now() - started;
          metrics.requestTime.observe({ method, route, status }, ms / 1000);
          log.debug(
            { method, route, status, ms: Math.round(ms), thread_id: c.req.param("thread"), run_id: c.req.param("run") },
            "Request",
          );
          span.setAttribute("http.response.status_code", status);
          if (status >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
        } finally {
          span.end();
        }
      },
    );
  };
}
