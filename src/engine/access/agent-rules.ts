import type { Queryable } from "../../platform/db/database.js";
import { type Principal, type User, userOf } from "../../platform/principal.js";
import { isManagerId } from "../assistants/manager-ids.js";
import type { LockedThread } from "../threads/lock.js";
import { userOfKey } from "./keys.js";
import { forbidden } from "./refusals.js";
import { type AuthSettings, hasAccounts } from "./settings.js";

/** The part of a run's request that tells whether it is an answer, and to what. */
interface Asked {
  input?: unknown;
  command?: unknown;
  checkpoint_id?: string;
}

/** An answer waits behind the thread's unfinished runs, so it may meet a question that one of those has yet to ask. */
const ASKERS = `SELECT graph_id FROM tidemark.checkpoints head JOIN tidemark.runs USING (run_id)
  WHERE head.thread_id = $1 AND head.checkpoint_id = $2
  UNION SELECT graph_id FROM tidemark.runs WHERE thread_id = $1 AND status IN ('pending', 'running')`;

/** Whoever has `TIDEMARK_API_KEY` runs the server, and could change the rules. */
function isExempt(principal: Principal): boolean {
  return principal.user?.source === "server" || userOf(principal).source === "local";
}

/** A graph that is given no input goes on from where it stopped, which answers a breakpoint. */
function isAnswer({ command, input }: Asked): boolean {
  return command !== undefined || input === undefined || input === null;
}

/** Who may use each agent, and who may approve what it asks. */
export class AgentRules {
  readonly #rules: Map<string, AuthSettings["agents"][string]>;

  constructor(private readonly settings: AuthSettings = { agents: {} }) {
    this.#rules = new Map(Object.entries(settings.agents));
  }

  /** A cron outlives the call that saved it, so its key is looked up again. */
  current(principal: Principal): Principal {
    const { key: name, identity } = userOf(principal);
    if (name === undefined) return principal;
    const user = this.#asConfigured(userOf(principal));
    if (user) return { ...principal, user };
    throw forbidden(`This was set up with the key ${JSON.stringify(name)}, which ${identity} no longer has.`);
  }

  /** False once the key that a user signed in with has left the configuration, or has gone to someone else. */
  recognises(user: User): boolean {
    return this.#asConfigured(user) !== undefined;
  }

  #asConfigured(user: User): User | undefined {
    if (user.key === undefined) return user;
    const key = this.settings.keys?.[user.key];
    const holder = key && userOfKey(user.key, key);
    return holder?.identity === user.identity ? holder : undefined;
  }

  /** What a run keeps of whoever started it. A server with no accounts has nobody to tell apart. */
  starter(principal: Principal): User | undefined {
    return hasAccounts(this.settings) ? userOf(principal) : undefined;
  }

  mayUse(principal: Principal, agent: string): boolean {
    const group = this.#rules.get(agent)?.group;
    return group === undefined || isExempt(principal) || userOf(principal).groups.includes(group);
  }

  requireUse(principal: Principal, agent: string): void {
    if (principal.collaborator && isManagerId(agent)) {
      throw forbidden("A manager acts for the thread's owner, so only the owner can talk to it.");
    }
    if (this.mayUse(principal, agent)) return;
    throw forbidden(`${agent} is restricted to the group ${JSON.stringify(this.#rules.get(agent)?.group)}.`);
  }

  hasApprovers(agent: string): boolean {
    return this.#rules.get(agent)?.approverRole !== undefined;
  }

  requireApprover(principal: Principal, agent: string, deed = "Answering"): void {
    const role = this.#rules.get(agent)?.approverRole;
    if (role === undefined || isExempt(principal) || userOf(principal).roles.includes(role)) return;
    throw forbidden(`${deed} for ${agent} needs the role ${JSON.stringify(role)}.`);
  }

  /** The rules of the agent that asked hold too, since an answer may name another. Returns whether it took a role. */
  async checkAnswer(
    tx: Queryable,
    principal: Principal,
    { threadId, headId }: LockedThread,
    agent: string,
    request: Asked,
  ): Promise<boolean> {
    if (this.#rules.size === 0 || !isAnswer(request)) return false;
    const askers = await tx.query<{ graph_id: string }>(ASKERS, [threadId, request.checkpoint_id ?? headId]);
    const agents = [agent, ...askers.map(({ graph_id }) => graph_id)];
    for (const each of agents) this.requireApprover(principal, each);
    return agents.some((each) => this.hasApprovers(each));
  }
}
