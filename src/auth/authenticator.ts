import { hash } from "node:crypto";
import { TidemarkError } from "../errors.js";
import type { JsonObject } from "../json.js";
import type { FailedSignIns, SignIn } from "../limits/failed-sign-ins.js";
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

export interface Arrival extends Pick<Request, "url" | "method" | "headers"> {
  address: string;
}

function sessionOf(secrets: Secrets, found: { user: User; profile?: JsonObject; expiresAt?: number }): Session {
  return { secrets, profile: profileOf(found.user), ...found };
}

function signInOf(address: string, credentials: unknown): SignIn {
  return { address, fingerprint: hash("sha256", JSON.stringify([address, credentials]), "base64") };
}

/** Tries keys and tokens, and then the `authenticate` handler. */
export class Authenticator {
  constructor(
    private readonly methods: Methods,
    private readonly failures: FailedSignIns,
  ) {}

  async signIn(arrival: Arrival): Promise<Session> {
    const { failures } = this;
    const refusal = failures.refusal(this.#describe(arrival));
    try {
      const wrongKeys = new Map<string, string>();
      const session = await this.#identify(arrival, refusal, wrongKeys);
      // A token that got in past a refusal must not clear the way for a key that came with it.
      if (refusal) return session;
      failures.succeeded(this.#describe(arrival));
      const handlersOwn = new Set(session.user.source === "handler" ? this.methods.handlers?.credentialHeaders : []);
      for (const [header, key] of wrongKeys) {
        if (!handlersOwn.has(header)) failures.passedOver(signInOf(arrival.address, key));
      }
      return session;
    } catch (error) {
      if (error instanceof TidemarkError && error.kind === "unavailable") throw error;
      if (refusal) throw refusal;
      failures.failed(this.#describe(arrival));
      throw error;
    }
  }

  /** Ask again after a handler has run, since that shows which headers it goes by. */
  #describe({ address, headers }: Arrival): SignIn {
    const names = new Set(["authorization", "x-api-key", ...(this.methods.handlers?.credentialHeaders ?? [])]);
    const sent = [...headers].filter(([name]) => names.has(name));
    return signInOf(address, sent);
  }

  /** With a `refusal` only a signed token is looked at, since nobody can guess one. Fills `wrongKeys`, by header. */
  async #identify(
    { url, method, headers }: Arrival,
    refusal: Error | undefined,
    wrongKeys: Map<string, string>,
  ): Promise<Session> {
    const { keyOwner, jwt, handlers } = this.methods;
    const secrets = new Secrets(headers);
    // The SDK may fill x-api-key with a LangSmith key unasked, so what is neither a key nor a token is passed over.
    const offered = {
      authorization: headers.get("authorization")?.replace(/^bearer +/i, ""),
      "x-api-key": headers.get("x-api-key"),
    };
    for (const [header, credential] of Object.entries(offered)) {
      if (!credential) continue;
      const user = refusal ? undefined : keyOwner(credential);
      if (user) return sessionOf(secrets, { user });
      if (jwt?.recognises(credential)) return sessionOf(secrets, await jwt.verify(credential));
      wrongKeys.set(header, credential);
    }
    if (refusal) throw refusal;
    if (handlers?.authenticates) {
      return sessionOf(secrets, await handlers.authenticate(new Request(url, { method, headers }), secrets));
    }
    throw unauthenticated(
      `This server needs its key${jwt ? " or a token of its issuer" : ""}, as the x-api-key header or a bearer token. ` +
        "The command line reads TIDEMARK_API_KEY.",
    );
  }
}
