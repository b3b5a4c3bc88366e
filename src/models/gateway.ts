import http, { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { StringDecoder } from "node:string_decoder";
import { messageOf } from "../errors.js";
import type { ModelEndpoint } from "./claude.js";
import { meterTokens, type TokenCounts } from "./token-meter.js";

const ALLOWED_TARGET = /^\/v1\/messages(\/count_tokens)?(\?beta=true)?$/;
const REQUEST_HEADERS = /^(accept|content-type|content-length|user-agent|anthropic-version|anthropic-beta|x-app)$/;
const RESPONSE_HEADERS = /^(content-type|retry-after(-ms)?|request-id|x-should-retry|anthropic-ratelimit-.*)$/;
const MAX_REQUEST_BYTES = 32 * 1024 * 1024;
const MAX_ERROR_CHARACTERS = 64 * 1024;

function pick(headers: IncomingHttpHeaders, allowed: RegExp): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => allowed.test(name)));
}

function refuse(response: ServerResponse, status: number, type: string, message: string): void {
  response.writeHead(status, { "content-type": "application/json", connection: "close" });
  response.end(JSON.stringify({ type: "error", error: { type, message } }));
}

/**
 * The sandbox's only way to the model. It adds the key, so the key stays on the host. It has no port of its own: it
 * serves the connections of one sandbox, and stops with that sandbox's attempt.
 */
export class ModelGateway {
  readonly #server = http.createServer((request, response) => this.#forward(request, response));
  readonly #closed = new AbortController();

  constructor(
    private readonly endpoint: ModelEndpoint,
    private readonly countTokens: (added: Partial<TokenCounts>) => void,
  ) {}

  accept(connection: Duplex): void {
    if (this.#closed.signal.aborted) connection.destroy();
    else this.#server.emit("connection", connection);
  }

  /** Cuts off the requests in progress, and refuses new ones. */
  close(): void {
    this.#closed.abort();
  }

  #forward(request: IncomingMessage, response: ServerResponse): void {
    const { method, url = "", headers } = request;
    if (this.#closed.signal.aborted) {
      refuse(response, 403, "permission_error", "The run has ended.");
    } else if (method !== "POST" || !ALLOWED_TARGET.test(url)) {
      refuse(response, 403, "permission_error", "The gateway forwards only POST /v1/messages and its count_tokens.");
    } else if (headers["content-length"] === undefined) {
      refuse(response, 411, "invalid_request_error", "The gateway needs a Content-Length.");
    } else if (Number(headers["content-length"]) > MAX_REQUEST_BYTES) {
      refuse(response, 413, "request_too_large", "The request is over the gateway's limit of 32 MiB.");
    } else {
      this.#relay(request, response).catch((error) => {
        if (response.headersSent) response.destroy();
        else refuse(response, 502, "api_error", `Cannot reach ${this.endpoint.baseUrl.origin}: ${messageOf(error)}`);
      });
    }
  }

  async #relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { baseUrl, apiKey } = this.endpoint;
    const target = new URL(baseUrl.pathname.replace(/\/$/, "") + request.url, baseUrl);
    const outgoing = (target.protocol === "https:" ? https : http).request(target, {
      method: "POST",
      headers: { ...pick(request.headers, REQUEST_HEADERS), "x-api-key": apiKey },
      signal: this.#closed.signal,
    });
    response.on("close", () => response.writableFinished || outgoing.destroy());
    request.pipe(outgoing);
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
    });
    const status = answer.statusCode ?? 502;
    const headers = pick(answer.headers, RESPONSE_HEADERS);
    if (status >= 300) {
      let body = "";
      for await (const text of answer.setEncoding("utf8")) {
        body += text;
        if (body.length > MAX_ERROR_CHARACTERS) break;
      }
      // Some endpoints quote the key that they refuse.
      response.writeHead(status, headers).end(body.replaceAll(apiKey, "[key]"));
      return;
    }
    response.writeHead(status, headers).flushHeaders();
    const meter = meterTokens(headers["content-type"]?.includes("event-stream") ?? false, this.countTokens);
    const decoder = new StringDecoder();
    answer.on("data", (chunk: Buffer) => meter.write(decoder.write(chunk))).on("end", meter.end);
    await pipeline(answer, response);
  }
}
