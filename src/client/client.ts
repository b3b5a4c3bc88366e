import { randomUUID } from "node:crypto";
import { CheckpointDamaged, fromErrorRecord, TidemarkError } from "../platform/errors.js";
import { retry } from "../platform/lifecycle/retry.js";
import { refused, ServerUnreachable } from "./errors.js";
import type { RunError } from "./wire/fields.js";

/** Long enough for a server to be restarted, or its run to be taken over. */
const RECONNECT_MS = 120_000;

function mayPass(error: unknown): boolean {
  return error instanceof TidemarkError && error.kind === "unavailable" && !(error instanceof CheckpointDamaged);
}

/** Repeats a call while its server is away. The call must be safe to repeat. */
export function patiently<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return retry(call, { when: mayPass, forMs: RECONNECT_MS, signal });
}

export interface RequestOptions {
  /** Makes it a POST, unless `method` says otherwise. */
  json?: unknown;
  method?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The little that the command line and the library need in order to call a server. */
export class ApiClient {
  readonly url: string;

  constructor(
    url: string,
    private readonly apiKey: string | undefined,
  ) {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
      throw new TidemarkError(
        "InvalidUrl",
        "configuration",
        `A server's URL looks like http://127.0.0.1:7420, not ${url}.`,
      );
    }
    this.url = url.replace(/\/+$/, "");
  }

  /** Throws the server's own error for any status but success. */
  async fetch(path: string, { json, method, headers, signal }: RequestOptions = {}): Promise<Response> {
    const response = await fetch(this.url + path, {
      method: method ?? (json === undefined ? "GET" : "POST"),
      body: JSON.stringify(json),
      headers: { "content-type": "application/json", ...(this.apiKey && { "x-api-key": this.apiKey }), ...headers },
      signal,
    }).catch((error) => {
      throw signal?.aborted ? error : new ServerUnreachable(this.url, error);
    });
    if (response.ok) return response;
    const body = (await response.json().catch(() => ({}))) as Partial<RunError>;
    const { error: name = "HttpError", message = `${this.url} answered with HTTP ${response.status}.` } = body;
    throw refused(response.status, { error: name, message });
  }

  /** The answer as it is, with any `__error__` still in it. */
  async outcome(path: string, options?: RequestOptions): Promise<unknown> {
    const response = await this.fetch(path, options);
    return response.json().catch((error) => {
      throw options?.signal?.aborted ? error : new ServerUnreachable(this.url, error);
    });
  }

  /** Creates something once. If the reply is lost, it asks again until the server is back. */
  create<T>(path: string, json: unknown = {}): Promise<T> {
    const headers = { "idempotency-key": randomUUID() };
    const send = (): Promise<T> => this.json<T>(path, { json, headers });
    return send().catch((error) => {
      if (error instanceof ServerUnreachable && error.cutOff) return patiently(send);
      throw error;
    });
  }

  async json<T>(path: string, options?: RequestOptions): Promise<T> {
    const body = (await this.outcome(path, options)) as T & { __error__?: RunError };
    if (!body?.__error__) return body;
    throw fromErrorRecord({ name: body.__error__.error, message: body.__error__.message, kind: "failed" });
  }
}
