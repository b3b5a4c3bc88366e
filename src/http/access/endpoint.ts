import { matchedRoutes } from "hono/route";
import type { RouterRoute } from "hono/types";
import type { Call } from "../context.js";

export interface Endpoint {
  /** Its key in the access table. */
  name: string;
  params: Record<string, string | undefined>;
}

/** Middleware is registered for all methods, and takes `next`. */
export function isEndpoint({ method, handler }: RouterRoute): boolean {
  return method !== "ALL" || handler.length < 2;
}

export function nameOf({ method, path }: RouterRoute): string {
  return `${method} ${path}`;
}

/** For middleware: the route that will answer this request. The router says which, so no path is matched twice. */
export function findEndpoint(c: Call): Endpoint | undefined {
  const here = c.req.routeIndex;
  const routes = matchedRoutes(c);
  const index = routes.findIndex((route, place) => place > here && isEndpoint(route));
  const route = routes[index];
  if (!route) return undefined;
  c.req.routeIndex = index;
  const params = c.req.param();
  c.req.routeIndex = here;
  return { name: nameOf(route), params };
}
