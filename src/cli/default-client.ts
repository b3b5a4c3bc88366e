// In a LangGraph project, `new Client()` with no address calls the server that the code runs in. The SDK finds that
// server through two globals.
import { currentTicket, OWN_CALL_HEADER, tokenFor } from "../engine/access/own-calls.js";

/** Clients are often made while graphs load, which is before the port is known. */
const PLACEHOLDER = /^http:\/\/([\w-]+)\.tidemark\.invalid(\/.*)$/;

/**
 * A client queues its requests, so `fetch` may be called in the context of another user's run. Only the address is read
 * in the caller's own, so this one names the caller each time that it is used as a string.
 */
class CallersAddress extends String {
  override toString(): string {
    return `http://${currentTicket()}.tidemark.invalid`;
  }
}

/** Call it before any graph is loaded, and what it returns once the server listens. */
export function connectDefaultClient(): (url: string) => void {
  let serverUrl: string | undefined;
  function send(target: string | URL | Request, init?: RequestInit): Promise<Response> {
    const [, ticket, path] = PLACEHOLDER.exec(String(target)) ?? [];
    if (!ticket) return fetch(target, init);
    if (!serverUrl) return Promise.reject(new Error("The server cannot be called while it is loading its graphs."));
    const headers = new Headers(init?.headers);
    headers.set(OWN_CALL_HEADER, tokenFor(ticket));
    return fetch(serverUrl + path, { ...init, headers });
  }
  Object.assign(globalThis, {
    [Symbol.for("langgraph_api:url")]: new CallersAddress(),
    [Symbol.for("langgraph_api:fetch")]: send,
  });
  return (url) => {
    serverUrl = url;
    process.env.LANGGRAPH_API_URL ??= url;
  };
}
