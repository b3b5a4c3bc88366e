import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { text } from "../../platform/config/values.js";
import { agentOptions } from "../coding/settings.js";

export const commandSection = section({
  type: z.literal("command"),
  command: z.array(text, { error: 'must be a list, such as ["python3", "agent.py"].' }).min(1).default(["sh"]),
  ...agentOptions,
});
