import { ApiClient } from "../../src/client/client";
import { currentSession, noteRefusal } from "./session";

export async function signedFetch(
  url: RequestInfo | URL,
  init: RequestInit = {},
  key = currentSession().key,
): Promise<Response> {
  const headers = new Headers(init.headers);
  if (key) headers.set("authorization", `Bearer ${key}`);
  const response = await fetch(url, { ...init, headers });
  if (response.status === 401) noteRefusal(key);
  return response;
}

/** The server is wherever the page is, since it may be beneath a prefix. */
export const api: ApiClient = ApiClient.at(new URL(".", location.href).href, {
  fetch: signedFetch,
  unreachable: "The server did not answer.",
});
