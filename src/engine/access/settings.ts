import { z } from "zod";
import { accessName, accessNames, identity } from "../../client/wire/access.js";
import { isLoopback } from "../../platform/config/loopback.js";
import { section } from "../../platform/config/suggestions.js";
import { isJsonObject } from "../../platform/json.js";

export interface ApiKeyConfig {
  /** Whose key it is. The default is the key's name. */
  user?: string;
  groups?: string[];
  /** `operator`, and roles of your own. */
  roles?: string[];
  /** The variable that holds the key. Give this or `sha256`. */
  variable?: string;
  /** The key's SHA-256, in hex. */
  sha256?: string;
}

export interface JwtConfig {
  /** Where the issuer publishes its keys: HTTPS, or HTTP on loopback. */
  jwksUrl: string;
  issuer: string;
  audience: string | string[];
  /** A claim's name, or a path such as `realm_access.roles`. The default is `sub`. */
  userClaim?: string;
  /** The default is `groups`. */
  groupsClaim?: string;
  /** The default is `roles`. */
  rolesClaim?: string;
}

export interface AuthConfig {
  /** API keys, by a name that the audit log shows. */
  keys?: Record<string, ApiKeyConfig>;
  jwt?: JwtConfig;
  /** An `Auth` of `@langchain/langgraph-sdk/auth`, or where to find it: `"./auth.ts:auth"`. */
  handlers?: string | object;
  /** By the name of an agent, a graph or a manager: the group that may use it, and the role that may approve for it. */
  agents?: Record<string, { group?: string; approverRole?: string }>;
}

const key = section({
  user: identity.optional(),
  groups: accessNames.default([]),
  roles: accessNames.default([]),
  variable: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "must be a variable's name in capitals, and not the key itself.")
    .optional(),
  sha256: z
    .string()
    .regex(/^[\da-f]{64}$/i, "must be 64 hex digits.")
    .optional(),
}).refine(({ variable, sha256 }) => !variable !== !sha256, "give either variable or sha256.");

function isTrustworthy(address: string): boolean {
  if (!URL.canParse(address)) return false;
  const { protocol, hostname, username, password } = new URL(address);
  return !username && !password && (protocol === "https:" || (protocol === "http:" && isLoopback(hostname)));
}

const text = z.string({ error: "must be given, as a string." }).min(1);

const jwt = section({
  jwksUrl: text.refine(isTrustworthy, "must be an HTTPS URL, or an HTTP one on loopback, with no password."),
  issuer: text,
  audience: z.union([text, z.array(text).min(1)], { error: "must be given, as a string or a list." }),
  userClaim: text.default("sub"),
  groupsClaim: text.default("groups"),
  rolesClaim: text.default("roles"),
});

export const auth = section({
  keys: z.record(identity, key).optional(),
  jwt: jwt.optional(),
  handlers: z
    .custom<string | object>(
      (value) => typeof value === "string" || isJsonObject(value),
      'must be an Auth, or where to find one, such as "./auth.ts:auth".',
    )
    .optional(),
  agents: z
    .record(z.string(), section({ group: accessName.optional(), approverRole: accessName.optional() }))
    .default({}),
}).prefault({});

export type AuthSettings = z.output<typeof auth>;
export type KeySettings = z.output<typeof key>;
export type JwtSettings = z.output<typeof jwt>;

/** An empty `keys` counts, so that removing the last key does not open the server. */
export function hasAccounts({ keys, jwt, handlers }: AuthSettings): boolean {
  return Boolean(keys ?? jwt ?? handlers);
}
