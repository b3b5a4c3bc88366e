// Which of its agent's settings a run or an assistant may give, in `config.configurable` or in `context`.

import type { RunRequest } from "../../engine/runs/agent.js";
import { TidemarkError } from "../../platform/errors.js";
import { isJsonObject } from "../../platform/json.js";
import type { ModelAccess } from "../../sandbox/models/access.js";
import { AGENT_SETTING_NAMES } from "../settings.js";

/** Where a run or an assistant gives settings. */
export type GivenSettings = Pick<RunRequest, "config" | "context">;

export interface RunSettings {
  /** Added to the agent's own. */
  instructions?: string | undefined;
  model?: string | undefined;
  /** How many the run may take. */
  steps?: number | undefined;
}

/** The models that a run may pick, the agent's own first. Or else what the agent is, if a run may set nothing. */
export type Offer = { models: readonly string[] } | { fixed: string };

const MAX_INSTRUCTIONS_CHARACTERS = 100_000;
const LANGGRAPH_STEP_LIMIT = 25;

/** So that `max_turns` is not taken for an application's own key. */
function respell(key: string): string {
  return key.toLowerCase().replaceAll("_", "");
}

const SETTINGS = new Set(AGENT_SETTING_NAMES.map(respell));

function refuse(path: string, problem: string): TidemarkError {
  return new TidemarkError("InvalidSetting", "invalid", `${path}: ${problem}`);
}

function settingsIn(place: unknown): [string, unknown][] {
  return Object.entries(isJsonObject(place) ? place : {}).filter(
    ([key, value]) => value !== null && value !== undefined && SETTINGS.has(respell(key)),
  );
}

function check(path: string, key: string, value: unknown, offer: Offer): ["instructions" | "model", string] {
  const remove = "Remove it from the run or its assistant.";
  if ("fixed" in offer) throw refuse(path, `only the server's configuration can set up ${offer.fixed}. ${remove}`);
  if (key === "instructions") {
    if (typeof value === "string" && value.length <= MAX_INSTRUCTIONS_CHARACTERS) return [key, value];
    throw refuse(path, `must be text of up to ${MAX_INSTRUCTIONS_CHARACTERS} characters.`);
  }
  if (key === "model") {
    if (typeof value === "string" && offer.models.includes(value)) return [key, value];
    const advice = "The operator can list others in gateway.allowModels.";
    throw refuse(path, `must be a model that the agent allows: ${offer.models.join(", ")}. ${advice}`);
  }
  throw refuse(
    path,
    `only instructions and model can be given here, and the rest in the server's configuration. ${remove}`,
  );
}

/** Puts the agent's own model first among those that are allowed, so that it stays so in a run that picks another. */
export function allowingOwnModel(access: ModelAccess, own: string): ModelAccess {
  return { ...access, rules: { ...access.rules, allowModels: [...new Set([own, ...access.rules.allowModels])] } };
}

/** Throws `InvalidSetting` for a setting that would not take effect. Keys that are no agent's setting are left alone. */
export function parseRunSettings({ config, context }: GivenSettings, offer: Offer): RunSettings {
  for (const [key] of settingsIn(config)) throw refuse(`config.${key}`, "settings belong in config.configurable.");
  const chosen: RunSettings = { steps: stepLimit({ config }) };
  for (const [where, place] of Object.entries({ "config.configurable": config.configurable, context })) {
    for (const [key, given] of settingsIn(place)) {
      const [name, value] = check(`${where}.${key}`, key, given, offer);
      if ((chosen[name] ?? value) !== value) {
        throw refuse(
          `${where}.${key}`,
          `differs from config.configurable.${key}. A run and its assistant must use one of the two.`,
        );
      }
      chosen[name] = value;
    }
  }
  return chosen;
}

/** An answer to an approval goes on with its turn, so it may repeat that turn's settings and not change them. */
export function requireSameSettings(answer: RunSettings, turn: RunSettings): void {
  for (const name of ["instructions", "model"] as const) {
    if (answer[name] === undefined || answer[name] === turn[name]) continue;
    throw refuse(name, "an answer continues its turn, and cannot change this. Send it with the next message.");
  }
}

/** `config.recursion_limit`. A step is a reply of the model's with its tool calls. */
export function stepLimit({ config }: GivenSettings): number | undefined {
  const { recursion_limit: limit, metadata } = config;
  // `RemoteGraph` sends LangGraph's default when nobody has chosen a limit, and always with `metadata` beside it.
  const unchosen = limit === LANGGRAPH_STEP_LIMIT && metadata !== undefined;
  return typeof limit === "number" && !unchosen ? limit : undefined;
}

export function stepLimitReached(limit: number): TidemarkError {
  const message = `The run has taken ${limit} step(s), which is its config.recursion_limit. Send another message to go on.`;
  return new TidemarkError("TurnLimitReached", "failed", message);
}
