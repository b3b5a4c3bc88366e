import { messageOf } from "../../platform/errors.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import type { HookContext } from "./cases.js";
import type { Hook, Hooks } from "./load.js";

/** A teardown also runs after a timeout or a stop, so it has time of its own. */
const TEARDOWN_SECONDS = 60;

async function call(name: keyof Hooks, hook: Hook | undefined, context: HookContext): Promise<void> {
  try {
    await abortable(Promise.resolve(hook?.(context)), context.signal);
  } catch (error) {
    throw new Error(`The ${name} failed: ${messageOf(error)}`, { cause: error });
  }
}

/** Runs `work` between a set-up and a teardown. The teardown always runs, and the first failure is thrown. */
export async function withHooks(
  { setup, teardown }: Hooks,
  context: HookContext,
  work: () => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  await call("setup", setup, context)
    .then(work)
    .catch((error) => failures.push(error));
  const overdue = new AbortController();
  const timer = setTimeout(
    () => overdue.abort(new Error(`It took longer than ${TEARDOWN_SECONDS} s.`)),
    TEARDOWN_SECONDS * 1000,
  );
  await call("teardown", teardown, { ...context, signal: overdue.signal }).catch((error) => failures.push(error));
  clearTimeout(timer);
  if (failures.length > 0) throw failures[0];
}
