import { z } from "zod";
import { imageTypeOf } from "../../engine/attachments/image-types.js";
import type { AttachmentLinks } from "../../engine/attachments/links.js";
import type { RequestRate } from "../../engine/limits/request-rate.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Authorise } from "../access/authorise.js";
import { noEvent } from "../access/review.js";
import { publicUrl } from "../public-url.js";
import { check } from "../requests.js";
import { area, type Route } from "../route.js";
import type { HttpSettings } from "../settings.js";
import { savedAs } from "../streams/download.js";
import { spooledWhole } from "../streams/spooled.js";

const route = area("Attachments", "The images and files of a coding thread's messages.");

const linkQuery = z.object({
  name: z.string().max(255).default("file").describe("What a browser saves it as."),
  token: z.string().default(""),
});

const BYTES = "application/octet-stream";
/** Whatever the bytes are, no browser runs them, and any site's page may show them. */
const INERT = {
  "content-security-policy": "default-src 'none'; sandbox",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "cross-origin",
  "cache-control": "private, max-age=3600",
};

/** Gives each caller who is let in the means to be shown links. */
export function grantingLinks(authorise: Authorise, links: AttachmentLinks, http: HttpSettings): Authorise {
  return async (c, access, params) => {
    await authorise(c, access, params);
    if (access[0] === "anyone") return;
    c.set("principal", {
      ...c.var.principal,
      linkTo: (viewer, threadId, stored) => publicUrl(c, http) + links.pathFor(viewer, threadId, stored),
    });
  };
}

export function attachmentRoutes(links: AttachmentLinks, rate: RequestRate, log: Log): Route[] {
  return [
    route("GET /threads/:thread/attachments/:digest", {
      name: "getAttachment",
      note: "A message has the whole address, whose token stands in for credentials.",
      access: ["anyone", noEvent],
      reads: { query: linkQuery },
      answer: BYTES,
      async handle({ c, params }) {
        const query = check(linkQuery, c.req.query(), "query");
        const link = { threadId: params.thread, digest: params.digest, token: query.token };
        const bytes = await links.follow(link, ({ owner }) => rate.spend(owner));
        const type = imageTypeOf(bytes);
        const described = type ? { "content-type": type } : savedAs(query.name, BYTES);
        return spooledWhole(c, log, bytes, { ...described, ...INERT });
      },
    }),
  ];
}
