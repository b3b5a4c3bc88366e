import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { text } from "../../platform/config/values.js";
import type { Written } from "../../platform/config/written.js";
import { type AgentOptions, agentOptions } from "../coding/settings.js";

export const commandSection = section({
  type: z.literal("command"),
  /** The program and its arguments. It gets the message on standard input. The default is `["sh"]`. */
  command: z.array(text, { error: 'must be a list, such as ["python3", "agent.py"].' }).min(1).default(["sh"]),
  ...agentOptions,
});

export interface CommandAgentConfig extends AgentOptions, Written<typeof commandSection> {}
export interface CommandSettings extends z.output<typeof commandSection> {}
