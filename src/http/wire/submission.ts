import type { RunOptions } from "../../client/wire/runs.js";
import { SECRET_NAME } from "../../engine/access/secrets.js";
import type { Submission } from "../../engine/runs/admission.js";
import type { JsonObject } from "../../platform/json.js";
import { reviewRun } from "../access/thread-events.js";
import type { Call, Services } from "../context.js";
import type { HttpSettings } from "../settings.js";
import { toSubmission } from "./run-options.js";

const SECRET_VALUE = /^(bearer|basic) /i;

function matchesAny(patterns: string[], name: string): boolean {
  const source = (pattern: string): string => pattern.replaceAll(".", "\\.").replaceAll("*", ".*");
  return patterns.some((pattern) => new RegExp(`^${source(pattern)}$`, "i").test(name));
}

/** A run's configuration is stored and shown, so no setting lets a header through that may hold a credential. */
function configurableHeaders(c: Call, { includes, excludes }: HttpSettings["configurable_headers"]): JsonObject {
  const wanted = Object.entries(c.req.header()).filter(
    ([name]) => matchesAny(includes, name) && !matchesAny(excludes, name),
  );
  const isSecret = (name: string, value: string): boolean | undefined =>
    SECRET_NAME.test(name) || SECRET_VALUE.test(value) || c.var.session?.secrets.occurIn(value);
  return Object.fromEntries(wanted.filter(([name, value]) => !isSecret(name, value)));
}

/** The submission for a run that this request asks for, with what its headers add. It refuses a bad webhook. */
export async function submissionOf(
  c: Call,
  services: Services,
  asked: RunOptions,
  threadId: string,
): Promise<Submission> {
  const { http, webhooks } = services;
  const { ask, principal } = c.var;
  const options = ask ? ((await reviewRun({ ask, services, principal }, asked, threadId)) as RunOptions) : asked;
  if (options.webhook) await webhooks.check(options.webhook);
  const configurable = { ...options.config.configurable, ...configurableHeaders(c, http.configurable_headers) };
  const submission = toSubmission({ ...options, config: { ...options.config, configurable } }, threadId);
  // A thread that is made for the run needs what the handlers' filters will look for.
  return { ...submission, threadMetadata: ask && options.metadata };
}
