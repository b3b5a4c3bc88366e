// In a LangGraph project, `new Client()` with no address calls the server that the code runs in. The SDK finds that
// server through two globals.

/** Clients are often made while graphs load, which is before the port is known. */
const PLACEHOLDER = "http://tidemark.invalid";

/** Call it before any graph is loaded, and what it returns once the server listens. */
export function connectDefaultClient(): (url: string) => void {
  let serverUrl: string | undefined;
  function send(target: string | URL | Request, init?: RequestInit): Promise<Response> {
    const address = String(target);
    if (!address.startsWith(`${PLACEHOLDER}/`)) return fetch(target, init);
    if (!serverUrl) return Promise.reject(new Error("The server cannot be called while it is loading its graphs."));
    const headers = new Headers(init?.headers);
    const key = process.env.TIDEMARK_API_KEY;
    if (key) headers.set("x-api-key", key);
    return fetch(serverUrl + address.slice(PLACEHOLDER.length), { ...init, headers });
  }
  Object.assign(globalThis, {
    [Symbol.for("langgraph_api:url")]: PLACEHOLDER,
    [Symbol.for("langgraph_api:fetch")]: send,
  });
  return (url) => {
    serverUrl = url;
    process.env.LANGGRAPH_API_URL ??= url;
  };
}
