// A reply in the Messages API's format that no model wrote.
import { randomBytes } from "node:crypto";
import type { ProposedCall } from "../../client/wire/approvals.js";
import type { ModelRequest } from "../../sandbox/models/upstream.js";

/** Whether a request asks the agent's own model for its next reply, and is not a count or a small side job. */
export function wantsReply({ target, body }: ModelRequest): boolean {
  const streamed = body.stream === true || /stream/i.test(target);
  return streamed && Array.isArray(body.tools) && body.tools.length > 0;
}

export function replyWithCall(model: string | undefined, { name, args }: ProposedCall): Response {
  const suffix = randomBytes(12).toString("hex");
  const usage = { input_tokens: 0, output_tokens: 0 };
  const message = { id: `msg_${suffix}`, type: "message", role: "assistant", model, content: [], usage };
  const block = { type: "tool_use", id: `toolu_${suffix}`, name, input: {} };
  const events = [
    { type: "message_start", message: { ...message, stop_reason: null, stop_sequence: null } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta: { type: "input_json_delta", partial_json: JSON.stringify(args) } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "tool_use", stop_sequence: null }, usage },
    { type: "message_stop" },
  ];
  const text = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(text, { headers: { "content-type": "text/event-stream" } });
}
