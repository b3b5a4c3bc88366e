// Spans cost nothing until an OpenTelemetry SDK is registered, by the server or by the application around it.
import { type Context, context, propagation, ROOT_CONTEXT, type Tracer, trace } from "@opentelemetry/api";

export function tracer(): Tracer {
  return trace.getTracer("tidemark");
}

/** The current span as a W3C `traceparent`, so that work done later or elsewhere can join its trace. */
export function currentTraceparent(): string | undefined {
  const carrier: { traceparent?: string } = {};
  propagation.inject(context.active(), carrier);
  return carrier.traceparent;
}

export function contextOf(traceparent: string | undefined): Context {
  return traceparent ? propagation.extract(ROOT_CONTEXT, { traceparent }) : ROOT_CONTEXT;
}
