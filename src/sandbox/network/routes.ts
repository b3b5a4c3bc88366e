import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ConfigurationError, messageOf } from "../../platform/errors.js";
import { endToEnd, passOn, RequestLimit, refuse, statusFor } from "./relay.js";
import type { RouteSettings } from "./settings.js";

const MAX_ERROR_CHARACTERS = 64 * 1024;
/** Some servers read these as a way up, though a URL parser does not. An escaped slash alone is in npm's scoped names. */
const HIDDEN_PARENT = /(^|\/|%2f|%5c)(\.|%2e){2}($|\/|%2f|%5c|;)|%25/i;
/** They would let a request be taken for another method or path than the one that was checked. */
const OVERRIDES = /^x-(http-method(-override)?|method-override|original-url|rewrite-url|forwarded-.*)$/;

/** Throws when the route's variable is not set, so that it can be checked at start-up. */
export function tokenSource(name: string, route: RouteSettings, env: NodeJS.ProcessEnv): () => Promise<string> {
  const { token, tokenVariable = "" } = route;
  // The function's own error could hold the token, and this one is shown to the agent.
  const failure = (): Promise<never> => Promise.reject(new Error("its token function gave no credential."));
  if (token) return async () => (await (async () => token())().catch(failure)) || failure();
  const value = env[tokenVariable]?.trim();
  if (!value)
    throw new ConfigurationError(`The route ${name} needs a credential. Set ${tokenVariable} for the server.`);
  return async () => value;
}

function credential(
  { header, username }: RouteSettings,
  token: string,
): { name: string; scheme: string; secret: string } {
  if (header) return { name: header.toLowerCase(), scheme: "", secret: token };
  if (username === undefined) return { name: "authorization", scheme: "Bearer ", secret: token };
  return { name: "authorization", scheme: "Basic ", secret: Buffer.from(`${username}:${token}`).toString("base64") };
}

const within = (path: string, folder: string): boolean => path === folder || path.startsWith(`${folder}/`);
const folderOf = (url: URL): string => url.pathname.replace(/\/$/, "");

/**
 * Where a request goes, given what follows the route's name. A path that begins with the route's own, as the links
 * in a registry's answers do, is taken as it is. `undefined` if it would leave the route.
 */
export function routeTarget(base: URL, path: string, query: string): URL | undefined {
  if (HIDDEN_PARENT.test(path)) return undefined;
  const folder = folderOf(base);
  const target = new URL(base);
  if (path !== "") target.pathname = within(path, folder) ? path : folder + path;
  target.search = query;
  return within(target.pathname, folder) ? target : undefined;
}

/** An error's text, without the credential, which some servers quote when they refuse it. */
async function errorText(answer: IncomingMessage, secrets: string[]): Promise<string> {
  let body = "";
  for await (const text of answer.setEncoding("utf8")) {
    body += text;
    if (body.length > MAX_ERROR_CHARACTERS) return "";
  }
  if (answer.headers["content-encoding"]) return "";
  return secrets.reduce((text, secret) => text.replaceAll(secret, "[credential]"), body);
}

/** Serves a sandbox's named routes. The operator chose their URLs, so the address rules do not apply to them. */
export class Routes {
  readonly #limit = new RequestLimit();
  readonly #server = createServer((request, response) => {
    this.#limit
      .run(() => this.#serve(request, response))
      .catch((error) => refuse(response, statusFor(error), `The route failed: ${messageOf(error)}`));
  });

  constructor(
    private readonly routes: Record<string, RouteSettings>,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  accept(connection: Duplex): void {
    this.#server.emit("connection", connection);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, name = "", path = "", query = ""] = /^\/([^/?]*)([^?]*)(.*)$/.exec(request.url ?? "") ?? [];
    const route = Object.hasOwn(this.routes, name) ? this.routes[name] : undefined;
    if (!route) return refuse(response, 404, `The routes are: ${Object.keys(this.routes).join(", ")}.`);
    if (!route.methods.some((method) => method === request.method)) {
      return refuse(response, 405, `The route ${name} takes only ${route.methods.join(", ")}.`);
    }
    const base = new URL(route.url);
    const target = routeTarget(base, path, query);
    if (!target) return refuse(response, 400, `This path leads out of the route ${name}.`);

    const token = await tokenSource(name, route, this.env)();
    const { name: header, scheme, secret } = credential(route, token);
    const given = Object.entries(endToEnd(request.headers)).filter(([key]) => !OVERRIDES.test(key));
    const headers = { ...Object.fromEntries(given), [header]: scheme + secret };
    const answer = await passOn(request, target, { headers });

    const status = answer.statusCode ?? 502;
    const kept: IncomingHttpHeaders = endToEnd(answer.headers);
    for (const [key, value] of Object.entries(kept)) {
      const holdsSecret = [token, secret].some((text) => String(value).includes(text));
      if (holdsSecret || key === "set-cookie" || key === "transfer-encoding") delete kept[key];
    }
    // A redirect is never followed here. One that stays in the route comes back through it, and gets the credential.
    const next = kept.location && URL.canParse(kept.location, target.href) ? new URL(kept.location, target) : undefined;
    const stays = next?.origin === base.origin && within(next.pathname, folderOf(base));
    if (next) kept.location = stays ? `/${name}${next.pathname}${next.search}` : next.href;
    if (status < 400) {
      response.writeHead(status, kept).flushHeaders();
      return pipeline(answer, response);
    }
    const text = await errorText(answer, [token, secret]);
    const { "content-length": _length, "content-encoding": _encoding, ...rest } = kept;
    response.writeHead(status, rest).end(text);
  }
}
