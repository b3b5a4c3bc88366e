// The ways in which a request for a reply fails.
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { toResponse } from "./reply.js";

const BUSY = [429, 503, 529];
const DEFAULT_WAIT_SECONDS = 2;
const MAX_WAIT_SECONDS = 60;

/** The message in an error's body or in a stream's last event. */
export function complaintIn(body: JsonObject): string | undefined {
  const { error, incomplete_details, message } = isJsonObject(body.response) ? body.response : body;
  const said = [error, incomplete_details].filter(isJsonObject).map((each) => each.message ?? each.reason);
  return [...said, message].find((each) => typeof each === "string");
}

/** Codex gives up at once on a rate limit that comes as an HTTP status, and waits for one that comes in a stream. */
export async function inviteRetry(response: Response): Promise<Response> {
  if (!BUSY.includes(response.status) || (await response.clone().text()).includes("insufficient_quota"))
    return response;
  const asked = Math.ceil(Number(response.headers.get("retry-after")));
  const seconds = asked > 0 ? Math.min(asked, MAX_WAIT_SECONDS) : DEFAULT_WAIT_SECONDS;
  const error = { code: "rate_limit_exceeded", message: `HTTP ${response.status}. Please try again in ${seconds}s.` };
  return toResponse({ items: [], ending: { type: "response.failed", response: { error } } });
}
