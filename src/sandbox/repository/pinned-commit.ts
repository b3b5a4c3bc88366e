// A thread's tie to one source revision: how it is chosen, and how a later turn is held to it.

import { z } from "zod";
import type { PinnedCommit } from "../../client/wire/values.js";
import { describeIssues, section } from "../../platform/config/suggestions.js";
import { TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import type { Revision } from "./mirrors.js";
import type { RepositorySettings } from "./settings.js";
import { FULL_SHA, isBranchName, sameRepository } from "./url.js";

/** Where the checkout is, in the workspace. */
export const REPOSITORY_FOLDER = "repository";

const override = z.object({
  metadata: z.object({
    repository: section({
      branch: z.string().refine(isBranchName, "this is not a branch's name.").optional(),
      commit: z.string().regex(FULL_SHA, "must be a full SHA of 40 hex digits.").toLowerCase().optional(),
      url: z.never({ error: "a run cannot choose the URL. It is the agent's." }).optional(),
    }).refine(({ branch, commit }) => !branch !== !commit, "must hold exactly one of branch and commit."),
  }),
});

/** The revision that a run asks for, if any. */
export function parseOverride(metadata: JsonObject, settings: RepositorySettings | undefined): Revision | undefined {
  if (metadata.repository === undefined || metadata.repository === null) return undefined;
  const result = override.safeParse({ metadata });
  if (settings && result.success) return result.data.metadata.repository;
  const problem = result.error
    ? describeIssues(result.error, "metadata").join(" ")
    : "metadata.repository: this agent has no repository.";
  throw new TidemarkError("InvalidInput", "invalid", problem);
}

function describe({ url, branch, commit }: PinnedCommit): string {
  return `${url} at ${commit}${branch ? `, from branch ${branch}` : ""}`;
}

/** `chosenByRun` says that the thread's first run picked its revision, so the configured branch never applied. */
export function checkPinnedCommit(
  recorded: { pin: PinnedCommit; chosenByRun: boolean } | undefined,
  settings: RepositorySettings | undefined,
  asked: Revision | undefined,
): void {
  const mismatch = (message: string): TidemarkError => new TidemarkError("RepositoryMismatch", "failed", message);
  const advice = "Use an agent that matches, or start a new thread.";
  if (!recorded) {
    if (settings)
      throw mismatch(`This thread began with no repository, and this agent works on ${settings.url}. ${advice}`);
    return;
  }
  const { pin, chosenByRun } = recorded;
  const pinned = `This thread is pinned to ${describe(pin)}`;
  if (!settings || !sameRepository(settings.url, pin.url)) {
    throw mismatch(`${pinned}, and this agent works on ${settings?.url ?? "no repository"}. ${advice}`);
  }
  if (!chosenByRun && settings.branch !== undefined && settings.branch !== pin.branch) {
    throw mismatch(`${pinned}, and this agent works on branch ${settings.branch}. ${advice}`);
  }
  if (asked && (asked.commit ? asked.commit !== pin.commit : asked.branch !== pin.branch)) {
    throw mismatch(
      `${pinned}, so metadata.repository cannot ask for ${asked.commit ?? asked.branch}. Start a new thread for that.`,
    );
  }
}
