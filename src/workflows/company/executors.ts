import type { Assistant, Assistants } from "../../engine/assistants/assistants.js";
import { TidemarkError } from "../../platform/errors.js";
import type { Principal } from "../../platform/principal.js";

/** Finds the assistants that products and routines name. A wrong name is a bad field, and not a missing resource. */
export class ExecutorLookup {
  constructor(
    private readonly assistants: Assistants,
    private readonly codingAgents: ReadonlySet<string>,
  ) {}

  async any(principal: Principal, executor: string): Promise<Assistant> {
    return this.assistants.get(principal, executor).catch((error) => {
      if (!(error instanceof TidemarkError && error.kind === "not-found")) throw error;
      throw new TidemarkError("InvalidExecutor", "invalid", `executor: ${error.message}`);
    });
  }

  async coding(principal: Principal, executor: string): Promise<Assistant> {
    const assistant = await this.any(principal, executor);
    if (this.codingAgents.has(assistant.graph_id)) return assistant;
    const known = [...this.codingAgents].join(", ") || "none";
    const message = `executor: ${executor} is not a coding agent, so it cannot make a patch. This server has: ${known}.`;
    throw new TidemarkError("InvalidExecutor", "invalid", message);
  }
}
