import { createRemoteJWKSet, decodeJwt, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { z } from "zod";
import { accessNames, identity } from "../../client/wire/access.js";
import { describeIssues } from "../../platform/config/suggestions.js";
import { messageOf, TidemarkError } from "../../platform/errors.js";
import { isJsonObject } from "../../platform/json.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { User } from "../../platform/principal.js";
import { unauthenticated } from "./refusals.js";
import type { JwtSettings } from "./settings.js";

const CLOCK_TOLERANCE_SECONDS = 30;

/** Some issuers write a single name as a string. */
const names = z.preprocess((value) => (typeof value === "string" ? [value] : (value ?? [])), accessNames);
const claims = z.object({ user: identity, groups: names, roles: names });

/** A claim's own name may hold dots, as a URL does. */
function claimAt(payload: JWTPayload, path: string): unknown {
  if (Object.hasOwn(payload, path)) return payload[path];
  return path.split(".").reduce<unknown>((item, key) => (isJsonObject(item) ? item[key] : undefined), payload);
}

export class JwtVerifier {
  readonly #keys: JWTVerifyGetKey;

  constructor(
    private readonly settings: JwtSettings,
    log: Log,
  ) {
    const published = createRemoteJWKSet(new URL(settings.jwksUrl));
    this.#keys = (header, token) =>
      published(header, token).catch((error) => {
        const { JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported } = errors;
        if ([JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported].some((kind) => error instanceof kind)) {
          throw unauthenticated("The token is not signed with a key that its issuer publishes.");
        }
        log.warn({}, `Cannot read auth.jwt.jwksUrl: ${messageOf(error)}`);
        throw new TidemarkError("JwksUnavailable", "unavailable", "The issuer's keys are out of reach. Try again.");
      });
  }

  /** Whether it says that it is from this issuer. Nothing is verified. */
  recognises(token: string): boolean {
    try {
      return decodeJwt(token).iss === this.settings.issuer;
    } catch {
      return false;
    }
  }

  async verify(token: string): Promise<{ user: User; expiresAt: number }> {
    const { issuer, audience, userClaim, groupsClaim, rolesClaim } = this.settings;
    const options = { issuer, audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_SECONDS };
    const { payload } = await jwtVerify(token, this.#keys, options).catch((error) => {
      if (error instanceof TidemarkError) throw error;
      // Other errors may quote the token's header.
      const ofClaims = error instanceof errors.JWTClaimValidationFailed || error instanceof errors.JWTExpired;
      throw unauthenticated(`The token was refused: ${ofClaims ? error.message : "its signature does not hold"}.`);
    });
    const [user, groups, roles] = [userClaim, groupsClaim, rolesClaim].map((path) => claimAt(payload, path));
    const { data, error } = claims.safeParse({ user, groups, roles });
    if (error) throw unauthenticated(`The token's claims were refused. ${describeIssues(error, "claims")[0]}`);
    const details = typeof payload.name === "string" ? { display_name: payload.name } : undefined;
    return {
      user: { identity: data.user, source: "jwt", groups: data.groups, roles: data.roles, details },
      expiresAt: (Number(payload.exp) + CLOCK_TOLERANCE_SECONDS) * 1000,
    };
  }
}

/** When a token says that it ends, in milliseconds. Nothing is verified. */
export function claimedExpiry(token: string): number | undefined {
  try {
    const { exp } = decodeJwt(token);
    return typeof exp === "number" ? exp * 1000 : undefined;
  } catch {
    return undefined;
  }
}
