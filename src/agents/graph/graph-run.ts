import { isGraphDrained, RunControl } from "@langchain/langgraph";
import type { Attempt } from "../../engine/runs/agent.js";
import type { Completed, NamedState, Outcome } from "../../engine/runs/change.js";
import { starterOf } from "../../engine/runs/own-settings.js";
import { pendingInterrupts } from "../../engine/runs/resume.js";
import { HandedOver } from "../../engine/runs/stop-causes.js";
import { TidemarkError } from "../../platform/errors.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import { relayGraph } from "./events/relay.js";
import { openingFor, startingPoint } from "./input.js";
import { copyGraph } from "./load.js";
import { pacingFor } from "./pacing.js";
import { Preface } from "./preface.js";
import { configFor, layersFor, nativeFor, stampFor } from "./run-config.js";
import type { GraphParts } from "./states.js";
import { ThreadSaver } from "./thread-saver.js";

/** How long a stop waits for a graph to be built and to note its input, so that the input is not lost. */
const STOP_PATIENCE_MS = 1000;

export function isCheckpointerDown(error: unknown): error is TidemarkError {
  return error instanceof TidemarkError && error.name === "CheckpointerUnavailable";
}

/** Waits for `work`, but only for a moment once the signal has aborted. */
function outlasting<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return abortable(work, signal).catch((error) => {
    if (!signal.aborted) throw error;
    return abortable(work, AbortSignal.timeout(STOP_PATIENCE_MS));
  });
}

interface Ready {
  saver: ThreadSaver;
  /** Whether the graph is given input that is not in the state yet. */
  hasInput: boolean;
  /** Runs the graph to its end, and throws what it throws. */
  run(signal: AbortSignal): Promise<void>;
}

/** One attempt at running a graph. However it ends, what the graph has done is stored with that ending. */
export class GraphRun {
  readonly #preface: Preface;

  constructor(
    private readonly attempt: Attempt,
    private readonly parts: GraphParts,
  ) {
    this.#preface = new Preface(attempt);
  }

  async execute(): Promise<Completed> {
    // A node that ignores its signal cannot be stopped, but it can be left behind.
    return this.attempt.commit(await abortable(this.#outcome(), this.attempt.lost));
  }

  async #outcome(): Promise<Outcome> {
    const ready = await this.#prepare();
    const { saver } = ready;
    try {
      await this.#run(ready);
    } catch (cause) {
      return { ...(await this.#remains(saver, cause)), failure: { cause } };
    }
    return this.#endingAt(await saver.outcome(this.#startId));
  }

  get #startId(): string | undefined {
    return this.#preface.latestId ?? this.attempt.base?.checkpoint.checkpointId;
  }

  async #prepare(): Promise<Ready> {
    const { attempt } = this;
    const { name, source, checkpointer, store } = this.parts;
    const { base, signal } = attempt;
    const { threadId, runId, request } = attempt.run;
    await checkpointer.adopt(threadId, base !== undefined, signal);
    const layers = await layersFor(this.parts.db, attempt);
    const config = configFor(attempt.run, layers);
    const { context } = request;
    const building = source(config, { accessContext: "threads.create_run", executionRuntime: { context } });
    const built = await outlasting(building, signal);
    const native = nativeFor(name, built, layers);
    const backend = checkpointer.saverFor(attempt, false);
    const options = { backend, graph: built, threadId, native, stamp: stampFor(config) };

    await this.#preface.reopen(backend);
    const { input, earlier } = await openingFor(this.parts.db, attempt, built);
    if (earlier) await this.#preface.write(earlier, options);
    const { committer, latestId, start } = this.#preface;
    const pacing = pacingFor(attempt, built, native);
    const saver = new ThreadSaver({ ...options, committer, latestId: latestId ?? base?.newestId, start, pacing });
    const graph = copyGraph(built, {
      checkpointer: saver,
      store: store?.(starterOf(attempt.run)) ?? built.store,
    });

    const control = new RunControl();
    if (attempt.draining.aborted) control.requestDrain();
    attempt.draining.addEventListener("abort", () => control.requestDrain());
    const run = (stop: AbortSignal): Promise<void> =>
      relayGraph(attempt, graph, input, {
        ...config,
        context,
        control,
        signal: stop,
        runId,
        configurable: { ...config.configurable, ...startingPoint(attempt, latestId) },
        interruptBefore: request.interrupt_before,
        interruptAfter: request.interrupt_after,
        // The graph hands each step to its checkpointer and waits for it, and that applies the run's own durability.
        durability: "sync",
      });
    return { saver, run, hasInput: earlier !== undefined };
  }

  async #run({ saver, run, hasInput }: Ready): Promise<void> {
    const { signal } = this.attempt;
    const stop = new AbortController();
    const running = run(stop.signal);
    try {
      if (hasInput) await outlasting(Promise.race([saver.begun, running]), signal);
      await abortable(running, signal);
    } catch (error) {
      // In this order, so that the errors with which tasks answer the stop are not stored as theirs.
      void saver.close();
      stop.abort(error);
      throw error;
    }
  }

  /** The state that a graph which failed or was stopped leaves. Throws if there is none to commit with that ending. */
  async #remains(saver: ThreadSaver, cause: unknown): Promise<Outcome> {
    const { attempt } = this;
    const { draining } = attempt;
    const { start } = this.#preface;
    const worked = await saver.close();
    if (isGraphDrained(cause) && draining.aborted) {
      await saver.release();
      await attempt.commit({ when: "now" });
      throw new HandedOver("It was handed over after a step.");
    }
    const startId = this.#startId;
    // Streams have been told that the questions were answered, so they have to be asked again.
    const untouched = !worked && !this.#preface.latestId && pendingInterrupts(attempt).length === 0;
    if (untouched || isCheckpointerDown(cause) || !attempt.keeps(cause)) throw cause;
    if (start) await saver.settleQuestions(start.checkpointId, start.tasks);
    try {
      return await this.#endingAt(await saver.outcome(startId));
    } catch (error) {
      // A reducer has refused a task's result, so there is no later state than the last step.
      await saver.release();
      throw isCheckpointerDown(error) ? error : cause;
    }
  }

  async #endingAt(state: NamedState): Promise<Outcome> {
    await this.#preface.commit();
    const events = state.tasks
      .flatMap((task) => task.interrupts)
      .map(({ id, value }) => ({ channel: "input.requested", data: { interrupt_id: id, payload: value } }));
    return { when: "end", state, events };
  }
}
