import { z } from "zod";
import { choice, section } from "../../platform/config/suggestions.js";
import { httpUrl, variableName } from "../../platform/config/values.js";
import { type Written, writtenAs } from "../../platform/config/written.js";
import { HOST_ENTRY_ADVICE, parseHostEntry } from "./host-list.js";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] as const;
const MAX_HOSTS = 1000;

const route = section({
  /** Only this URL and what lies beneath it can be reached. */
  url: httpUrl.refine((text) => {
    const { username, password, search, hash } = new URL(text);
    return !(username || password || search || hash);
  }, "must have no user, password, query or fragment. The credential goes in tokenVariable."),
  /** The server's variable that holds the credential. */
  tokenVariable: variableName.optional(),
  /** Supplies the credential for each request, in place of the variable. */
  token: z
    .custom<() => string | Promise<string>>(
      (value) => typeof value === "function",
      "must be a function. For a fixed token, name its variable in tokenVariable.",
    )
    .optional(),
  /** Sends the bare credential in this header. The default is `Authorization: Bearer`. */
  header: z
    .string()
    .regex(/^[\w-]+$/, "this is not a header's name.")
    .optional(),
  /** Sends the credential as this user's password, with `Authorization: Basic`. */
  username: z
    .string()
    .regex(/^[^:]*$/, "must not hold a colon.")
    .optional(),
  /** The default is all. `["GET", "HEAD"]` lets an agent install from a registry, and not publish to it. */
  methods: z.array(choice(METHODS)).default([...METHODS]),
})
  .refine(({ token, tokenVariable }) => !token !== !tokenVariable, "needs either tokenVariable or token.")
  .refine(({ header, username }) => !header || username === undefined, "takes header or username, and not both.");

/** A server that an agent reaches through the host, which adds a credential that the agent never sees. */
export interface RouteConfig extends Written<typeof route> {}
export interface RouteSettings extends z.output<typeof route> {}

const networkSection = section({
  /** Hosts that the agent may reach: `"pypi.org"`, `"*.example.com:443"`, `"10.0.0.5"`, or `"*"` for every public one. */
  allow: z
    .array(
      z.string().refine((text) => parseHostEntry(text) !== undefined, HOST_ENTRY_ADVICE),
      { error: 'must be a list, such as ["registry.npmjs.org"].' },
    )
    .max(MAX_HOSTS)
    .default([]),
  /** Each is at `http://127.0.0.1:27422/<name>` in the sandbox, which `TIDEMARK_ROUTE_<NAME>` also holds. */
  routes: z
    .record(
      z.string().regex(/^[a-z][a-z\d-]{0,62}$/, "a route's name is up to 63 lower-case letters, digits and dashes."),
      writtenAs<RouteConfig, RouteSettings>(route),
    )
    .default({}),
});

export interface NetworkConfig extends Written<typeof networkSection> {}
export interface NetworkSettings extends z.output<typeof networkSection> {}

export const network = writtenAs<NetworkConfig, NetworkSettings>(networkSection);
