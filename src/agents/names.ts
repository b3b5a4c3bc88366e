import { z } from "zod";
import { isManagerId } from "../engine/assistants/manager-ids.js";

function name(pattern: RegExp, advice: string): z.ZodString {
  return z
    .string()
    .regex(pattern, advice)
    .refine((value) => !isManagerId(value), "this name is reserved for a built-in manager. Choose another.");
}

export const agentName = name(/^\w[\w.-]{0,99}$/, "a name is up to 100 letters, digits, dots, dashes and underscores.");

/** LangGraph projects have graphs with names such as "ReAct Agent". */
export const graphName = name(/^[^\p{C}/]{1,100}$/u, "a name is up to 100 printable characters, with no slash.");
