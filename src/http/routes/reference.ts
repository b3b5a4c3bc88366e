import { Hono } from "hono";
import type { Environment, Services } from "../context.js";
import { type ApiDocument, buildDocument } from "../openapi/document.js";
import { CONTENT_SECURITY_POLICY, renderPage } from "../openapi/page.js";

/** The API's description. It holds nobody's data and a browser cannot bring a key to it, so it needs none. */
export function referenceRoutes({ http, limits }: Services): Hono<Environment> {
  const routes = new Hono<Environment>();
  if (http.disable_meta) return routes;
  // Made when first asked for, so that start-up does not pay for it.
  let made: Promise<{ json: string; page: string }> | undefined;
  const render = async (document: ApiDocument) => ({
    json: JSON.stringify(document),
    page: await renderPage(document),
  });
  const reference = (): NonNullable<typeof made> => (made ??= render(buildDocument(limits)));
  const headers = { "content-security-policy": CONTENT_SECURITY_POLICY, "x-content-type-options": "nosniff" };
  return routes
    .get("/openapi.json", async (c) => c.body((await reference()).json, 200, { "content-type": "application/json" }))
    .get("/docs", async (c) => c.html((await reference()).page, 200, headers));
}
