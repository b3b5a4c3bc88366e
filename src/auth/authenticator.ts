import type { JsonObject } from "../json.js";
import type { User } from "../principal.js";
import { type Handlers, profileOf, type Subject } from "./handlers.js";
import type { JwtVerifier } from "./jwt.js";
import { unauthenticated } from "./refusals.js";
import { Secrets } from "./secrets.js";

/** One request's sign-in. */
export interface Session extends Subject {
  user: User;
  /** When its token ends, in milliseconds. */
  expiresAt?: number;
}

export interface Methods {
  keyOwner(key: string): User | undefined;
  jwt?: JwtVerifier;
  handlers?: Handlers;
}

/** Tries keys, then tokens, and then the `authenticate` handler. */
export class Authenticator {
  constructor(private readonly methods: Methods) {}

  async signIn(url: string, method: string, headers: Headers): Promise<Session> {
    const { keyOwner, jwt, handlers } = this.methods;
    const secrets = new Secrets(headers);
    const session = (found: { user: User; profile?: JsonObject; expiresAt?: number }): Session => ({
      ...{ secrets, profile: profileOf(found.user) },
      ...found,
    });
    // The SDK may fill x-api-key with a LangSmith key unasked, so a right credential in either header is enough.
    const offered = [headers.get("authorization")?.replace(/^bearer +/i, ""), headers.get("x-api-key")];
    for (const credential of offered) {
      if (!credential) continue;
      const user = keyOwner(credential);
      if (user) return session({ user });
      if (jwt?.recognises(credential)) return session(await jwt.verify(credential));
    }
    if (handlers?.authenticates) {
      return session(await handlers.authenticate(new Request(url, { method, headers }), secrets));
    }
    throw unauthenticated(
      `This server needs its key${jwt ? " or a token of its issuer" : ""}, as the x-api-key header or a bearer token. ` +
        "The command line reads TIDEMARK_API_KEY.",
    );
  }
}
