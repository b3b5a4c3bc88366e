import type { LimitSettings } from "../../engine/limits/settings.js";
import { noEvent } from "../access/review.js";
import { type ApiDocument, buildDocument } from "../openapi/document.js";
import { CONTENT_SECURITY_POLICY, renderPage } from "../openapi/page.js";
import type { Route } from "../route.js";
import { serverRoute } from "./server.js";

const PAGE_HEADERS = { "content-security-policy": CONTENT_SECURITY_POLICY, "x-content-type-options": "nosniff" };

/** Adds the routes' description. It holds nobody's data and a browser cannot bring a key to it, so it needs none. */
export function withReference(routes: Route[], limits: LimitSettings): Route[] {
  // Made when first asked for, so that start-up does not pay for it.
  let made: Promise<{ json: string; page: string }> | undefined;
  const render = async (document: ApiDocument) => ({
    json: JSON.stringify(document),
    page: await renderPage(document),
  });
  const reference = (): NonNullable<typeof made> => (made ??= render(buildDocument(all, limits)));
  const all: Route[] = [
    ...routes,
    serverRoute("GET /openapi.json", {
      name: "getDocument",
      access: ["anyone", noEvent],
      answer: "application/json",
      handle: async ({ c }) => c.body((await reference()).json, 200, { "content-type": "application/json" }),
    }),
    serverRoute("GET /docs", {
      name: "getReference",
      access: ["anyone", noEvent],
      answer: "text/html",
      handle: async ({ c }) => c.html((await reference()).page, 200, PAGE_HEADERS),
    }),
  ];
  return all;
}
