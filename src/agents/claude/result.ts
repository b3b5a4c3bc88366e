import type { Options, SDKResultMessage } from "@anthropic-ai/claude-agent-sdk";
import { TidemarkError } from "../../platform/errors.js";
import { ConversationRefused, modelError } from "../../sandbox/models/refusals.js";

function failed(name: string, message: string): TidemarkError {
  return new TidemarkError(name, "failed", message);
}

export function harnessFailed(message: string): TidemarkError {
  const unreadable = /No conversation found/.test(message);
  return unreadable ? new ConversationRefused("HarnessFailed", message, true) : failed("HarnessFailed", message);
}

/** Why the turn failed, if it did. */
export function failureOf(result: SDKResultMessage, options: Options, asking: boolean): TidemarkError | undefined {
  if (result.subtype === "error_max_structured_output_retries") {
    return failed(
      "InvalidStructuredResponse",
      `The model's result does not fit outputSchema. ${result.errors.join(" ")}`,
    );
  }
  if (result.subtype !== "success") {
    return harnessFailed(`Claude Code stopped: ${result.errors.join(" ") || result.subtype}`);
  }
  if (result.terminal_reason === "tool_deferred_unavailable") {
    const tool = result.deferred_tool_use?.name ?? "the tool";
    return failed("ToolUnavailable", `The agent no longer has ${tool}. Bring it back and answer again, or rewind.`);
  }
  // An API error arrives with the subtype "success".
  if (result.is_error) {
    const ownRefusal = result.terminal_reason === "image_error" ? 400 : undefined;
    const status = result.api_error_status ? ` with HTTP ${result.api_error_status}` : "";
    return modelError(`The model request failed${status}: ${result.result}`, result.api_error_status ?? ownRefusal);
  }
  if (options.outputFormat && !asking && result.structured_output === undefined) {
    return failed(
      "InvalidStructuredResponse",
      "The model ended its turn without the result that outputSchema asks for.",
    );
  }
  return undefined;
}
