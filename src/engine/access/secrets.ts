import { isJsonObject } from "../../platform/json.js";

/** The name of a header or a field that may hold a credential. */
export const SECRET_NAME =
  /key|token|secret|passw|auth(?!or\b)|credential|cookie|jwt|signature|assertion|oidc|^x-tenant-id$|^sec-websocket/i;

/** Anything shorter is a scheme or a cookie's name, and would be found in harmless text. */
const MIN_LENGTH = 8;
/** In a header that is not named like a credential, only what is this long is taken for one. */
const MIN_UNNAMED_LENGTH = 16;

/** The credentials that one request brought, so that they can be kept out of what is stored, logged or answered. */
export class Secrets {
  readonly #values = new Set<string>();

  constructor(headers: Headers) {
    for (const [name, value] of headers) {
      if (SECRET_NAME.test(name) && !/^(x-tenant-id|x-auth-scheme|sec-websocket-.*)$/.test(name)) {
        this.#add(name === "cookie" ? value.replace(/(^|;)[^=;]*=/g, " ") : value, MIN_LENGTH);
      }
    }
  }

  /** Notes a header that an `authenticate` handler has looked at. */
  suspect(value: string): void {
    this.#add(value, MIN_UNNAMED_LENGTH);
  }

  occurIn(text: string): boolean {
    return [...this.#values].some((secret) => text.includes(secret));
  }

  redact(text: string): string {
    return [...this.#values].reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
  }

  /** JSON without the fields that hold one of these, or are named like a credential. */
  strip(value: unknown): unknown {
    if (typeof value === "string") return this.occurIn(value) ? undefined : value;
    if (Array.isArray(value)) return value.map((item) => this.strip(item)).filter((item) => item !== undefined);
    if (!isJsonObject(value)) return value;
    const kept = Object.entries(value).filter(([name]) => !SECRET_NAME.test(name) && !this.occurIn(name));
    return Object.fromEntries(kept.map(([name, item]) => [name, this.strip(item)]));
  }

  #add(value: string, minLength: number): void {
    for (const part of value.split(/[\s;,]+/)) if (part.length >= minLength) this.#values.add(part);
  }
}
