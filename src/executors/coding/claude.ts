import { createRequire } from "node:module";
import type { Options } from "@anthropic-ai/claude-agent-sdk";
import { loadPeer } from "../../config/peers.js";
import type { ClaudeSettings } from "../../config/schema.js";
import { ConfigurationError } from "../../errors.js";
import { PATHS } from "../../guest/protocol.js";
import type { ModelAccess } from "../../models/access.js";
import { claudeCodeVariables } from "../../models/claude-code.js";
import { type ClaudeEndpoint, claudeEndpoint } from "../../models/claude-endpoint.js";
import { claudeUpstream } from "../../models/claude-upstream.js";
import { ModelGateway } from "../../models/gateway.js";
import { ClaudeTurn } from "./claude-turn.js";
import type { Harness, Turn } from "./harness.js";

const SDK = "@anthropic-ai/claude-agent-sdk";
const BINARY = "/opt/claude/claude";
/** On the sandbox's own loopback. It is fixed, so the harness can start while the port opens. */
const GATEWAY_PORT = 27_420;

/** These need a network, a person at a terminal, or a process that outlives the turn. */
const UNAVAILABLE_TOOLS = [
  ...["WebFetch", "WebSearch", "AskUserQuestion", "Monitor", "Workflow"],
  ...["CronCreate", "CronDelete", "CronList", "ScheduleWakeup"],
];

/** The same for every agent and turn. */
export const FIXED_OPTIONS: Options = {
  includePartialMessages: true,
  // Left out, this would run the hooks and MCP servers that the workspace names.
  settingSources: [],
  strictMcpConfig: true,
  disallowedTools: UNAVAILABLE_TOOLS,
  // The sandbox is the boundary, so everything inside it is allowed.
  permissionMode: "default",
  canUseTool: async (_name, updatedInput) => ({ behavior: "allow", updatedInput }),
};

async function load(): Promise<{ sdk: typeof import("@anthropic-ai/claude-agent-sdk"); binary: string }> {
  const sdk = await loadPeer(SDK, "A claude agent", () => import("@anthropic-ai/claude-agent-sdk"));
  const besideSdk = createRequire(createRequire(import.meta.url).resolve(SDK));
  const name = `${SDK}-linux-${process.arch}`;
  try {
    return { sdk, binary: besideSdk.resolve(`${name}/claude`) };
  } catch {
    throw new ConfigurationError(`A claude agent needs the Claude Code binary. Install it with: npm install ${name}`);
  }
}

function options({ instructions }: ClaudeSettings, turn: Turn, endpoint: ClaudeEndpoint, access: ModelAccess): Options {
  return {
    ...FIXED_OPTIONS,
    pathToClaudeCodeExecutable: BINARY,
    cwd: turn.cwd,
    model: endpoint.model,
    systemPrompt: { type: "preset", preset: "claude_code", append: instructions },
    env: {
      ...turn.env,
      CLAUDE_CONFIG_DIR: PATHS.state,
      ...claudeCodeVariables(endpoint, access, GATEWAY_PORT),
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // A checkpoint cannot hold a task that is still running.
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
    },
  };
}

/** Claude Code: the SDK runs on the host, and only its binary in the sandbox. */
export function claudeHarness(settings: ClaudeSettings, env: NodeJS.ProcessEnv, access: ModelAccess): Harness {
  let known: ClaudeEndpoint | undefined;
  let loaded: ReturnType<typeof load> | undefined;
  return {
    name: "claude",
    defaultOutputBytes: 256 * 1024 ** 2,
    stateEntries: ["projects"],
    check: async () => {
      loaded ??= load();
      await loaded;
    },
    prepare: async () => {
      known ??= claudeEndpoint(settings.model, env);
      const endpoint = known;
      await endpoint.connect();
      loaded ??= load();
      const { sdk, binary } = await loaded;
      const run = async (turn: Turn): Promise<unknown> => {
        const upstream = claudeUpstream(endpoint, access.log);
        const gateway = new ModelGateway({ upstream, access, attempt: turn.attempt });
        turn.attempt.report({ usage: { input_tokens: 0, output_tokens: 0, cost_usd: 0 } });
        const [, session] = await gateway.during(() =>
          Promise.all([
            turn.sandbox.listen(GATEWAY_PORT, (connection) => gateway.accept(connection)),
            new ClaudeTurn(turn).run(sdk.query, options(settings, turn, endpoint, access)),
          ]),
        );
        return session;
      };
      return { files: [{ source: binary, target: BINARY }], run };
    },
  };
}
