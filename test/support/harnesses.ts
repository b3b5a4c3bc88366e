import {
  type Script,
  type ScriptedModel,
  type ScriptedReply,
  type ScriptedRequest,
  startScriptedModel,
} from "../../src/testing/index.js";
import { bash, MODEL_KEY, modelEnvironment } from "./server.js";

export function execCommand(cmd: string, text?: string) {
  return { text, toolCalls: [{ name: "exec_command", input: { cmd, yield_time_ms: 30_000 } }] };
}

/** `shell` is the reply that runs a command, and `tool` what the thread calls that. */
export const CLAUDE = { name: "claude", type: "claude", model: "claude-sonnet-5-5", tool: "Bash", shell: bash };
export const CODEX_MODES = [
  { name: "codex-scripts", type: "codex", model: "gpt-6.3-astra", tool: "exec", shell: execCommand },
  { name: "codex-functions", type: "codex", model: "gpt-5.5", tool: "exec_command", shell: execCommand },
];
export const HARNESSES = [CLAUDE, ...CODEX_MODES];
export type TestHarness = typeof CLAUDE;

/** Each variant for each harness, as `<harness>.<variant>`. No agent tries a request again unless it says so. */
export function agentsFor(harnesses: TestHarness[], variants: Record<string, { model?: object } & object>) {
  return Object.fromEntries(
    harnesses.flatMap(({ name, type, model: id }) =>
      Object.entries(variants).map(([variant, options]) => [
        `${name}.${variant}`,
        { type, ...options, model: { id, maxRetries: 0, ...options.model } },
      ]),
    ),
  );
}

/** One scripted model for both vendors, whose script each test sets. */
export class TestModel {
  script: Exclude<Script, readonly unknown[]> = () => "Done.";
  endpoint!: ScriptedModel;

  async start(): Promise<Record<string, string>> {
    this.endpoint = await startScriptedModel((request) => this.script(request), { apiKey: MODEL_KEY });
    return modelEnvironment(this.endpoint);
  }

  /** Gives these replies in order within each turn. */
  replies(...steps: ScriptedReply[]): void {
    this.script = ({ step }) => steps[step] ?? "Done.";
  }

  get last(): ScriptedRequest {
    return this.endpoint.requests.at(-1) as ScriptedRequest;
  }

  /** All of the latest request, to search in. */
  get lastText(): string {
    return JSON.stringify(this.last.body);
  }
}

/** What a command printed, without the wrapping that Codex's tools give it. */
export function printed(result: string): string {
  const output = result.replace(/^(Script|Chunk ID)[\s\S]*?Output:\n+/, "");
  return (result.startsWith("Script") ? JSON.parse(output).output : output).trim();
}
