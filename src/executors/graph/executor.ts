import type { ProtocolEvent } from "@langchain/langgraph";
import { loadPeer } from "../../config/peers.js";
import { TidemarkError } from "../../errors.js";
import type { RunEvent } from "../../events/event.js";
import { isJsonObject, type JsonObject } from "../../json.js";
import { abortable } from "../../lifecycle/latch.js";
import type { Attempt, Completed, Executor, NewState, RunRequest } from "../../runs/executor.js";
import { type Graph, loadGraph } from "./load.js";
import { toPlain } from "./plain.js";
import { exportGraph, importGraph, type SavedGraph } from "./saved-graph.js";

type LangGraph = typeof import("@langchain/langgraph");

function configFor({ request, metadata, threadId, runId, assistantId, signal }: Attempt): JsonObject {
  const { configurable, recursion_limit, tags } = request.config;
  // The server decides where a run starts, and LangGraph's own keys are not the caller's to set.
  const given = Object.entries(configurable ?? {}).filter(([key]) => !/^(checkpoint_(id|ns|map)$|__pregel)/.test(key));
  return {
    configurable: { ...Object.fromEntries(given), thread_id: threadId, run_id: runId, assistant_id: assistantId },
    ...(recursion_limit !== undefined && { recursionLimit: recursion_limit }),
    tags,
    metadata,
    context: request.context,
    interruptBefore: request.interrupt_before,
    interruptAfter: request.interrupt_after,
    signal,
    // This makes the graph wait for `Attempt.step`, which applies the run's own durability.
    durability: "sync",
  };
}

/** Passes a graph's events on to the log. */
class EventRelay {
  /** The message that each model call is writing. */
  readonly #messages = new Map<string, string>();
  readonly #tools = new Map<unknown, unknown>();

  constructor(private readonly attempt: Attempt) {}

  async pass({ method, params: { namespace, node, data } }: ProtocolEvent): Promise<void> {
    // The run's lifecycle and checkpoint ids are the server's, not the graph's.
    if (method === "checkpoints" || (method === "lifecycle" && namespace.length === 0)) return;
    if (method === "tools") return this.attempt.emit(this.#tool(namespace, toPlain(data) as JsonObject));
    const messageId = method === "messages" && isJsonObject(data) ? this.#follow(namespace, data) : undefined;
    await this.attempt.emit({ channel: method, namespace, node, messageId, data: toPlain(data) });
  }

  /** LangGraph names neither the node nor, after the start, the tool, and gives the result as a whole message. */
  #tool(namespace: string[], data: JsonObject): RunEvent {
    const tool_name = data.tool_name ?? this.#tools.get(data.tool_call_id);
    this.#tools.set(data.tool_call_id, tool_name);
    const result = isJsonObject(data.output) && data.output.type === "tool" ? data.output : undefined;
    return {
      ...{ channel: "tools", namespace, node: namespace.at(-1)?.split(":")[0] },
      data: { ...data, tool_name, ...(result && { output: result.content }) },
    };
  }

  #follow(namespace: string[], data: JsonObject): string | undefined {
    const call = `${namespace.join("|")} ${data.run_id}`;
    if (data.event === "message-start") this.#messages.set(call, String(data.id));
    const messageId = this.#messages.get(call);
    if (data.event !== "message-finish") return messageId;
    this.#messages.delete(call);
    const { input_tokens = 0, output_tokens = 0 } = (data.usage ?? {}) as Record<string, number>;
    if (data.usage) this.attempt.report({ usage: { input_tokens, output_tokens } });
    return messageId;
  }
}

/** Runs a LangGraph graph in the server's own process. */
export class GraphExecutor implements Executor {
  readonly format = "graph";
  readonly durability = "async";
  readonly timeoutSeconds = 24 * 3600;
  readonly retention = { turns: null, steps: true };

  private constructor(
    private readonly langgraph: LangGraph,
    private readonly graph: Graph,
  ) {}

  static async load(name: string, source: string | object, directory: string): Promise<GraphExecutor> {
    const langgraph = await loadPeer("@langchain/langgraph", "A graph", () => import("@langchain/langgraph"));
    return new GraphExecutor(langgraph, await loadGraph(name, source, directory));
  }

  validate({ input, command }: RunRequest): void {
    if (input !== undefined && command) {
      throw new TidemarkError("InvalidInput", "invalid", "A run takes either input or command, not both.");
    }
  }

  execute(attempt: Attempt): Promise<Completed> {
    // A node that ignores its signal cannot be stopped, but it can be left behind.
    return abortable(this.#run(attempt), attempt.signal).then((state) => attempt.complete(state));
  }

  async #run(attempt: Attempt): Promise<NewState> {
    const { threadId, base } = attempt;
    const saver = new this.langgraph.MemorySaver();
    if (base) await importGraph(saver, threadId, base.state.native as SavedGraph);
    const graph = this.graph.withConfig({});
    graph.checkpointer = saver;

    const currentState = async (): Promise<NewState> => {
      const snapshot = await graph.getState({ configurable: { thread_id: threadId } });
      const tasks = snapshot.tasks.map(({ id, name, interrupts }) => ({ id, name, interrupts }));
      const native = await exportGraph(
        saver,
        threadId,
        tasks.map((task) => task.id),
      );
      return { ...(toPlain({ values: snapshot.values, tasks }) as NewState), native };
    };
    const put = saver.put.bind(saver);
    saver.put = async (config, checkpoint, metadata) => {
      const saved = await put(config, checkpoint, metadata);
      if (config.configurable?.checkpoint_ns || metadata.source !== "loop") return saved;
      const state = await currentState();
      // With nothing left to run, this state is the outcome and is committed as that.
      if (state.tasks.length === 0) return saved;
      await attempt.step(async (onRead) => {
        onRead();
        return state;
      });
      return saved;
    };

    const relay = new EventRelay(attempt);
    const stream = await graph.streamEvents(this.#input(attempt), { ...configFor(attempt), version: "v3" });
    try {
      for await (const event of stream) await relay.pass(event);
    } finally {
      await attempt.settled();
    }
    const state = await currentState();
    for (const { id, value } of state.tasks.flatMap((task) => task.interrupts)) {
      await attempt.emit({ channel: "input.requested", data: { interrupt_id: id, payload: value } });
    }
    return state;
  }

  /** `null` tells LangGraph to go on from its checkpoint. */
  #input({ continuing, request: { input, command } }: Attempt): unknown {
    if (continuing) return null;
    if (!command) return input ?? null;
    const { Command, Send } = this.langgraph;
    const goto = [command.goto ?? []]
      .flat()
      .map((to) => (isJsonObject(to) ? new Send(String(to.node), to.input) : String(to)));
    return new Command({ resume: command.resume, update: (command.update as JsonObject) ?? undefined, goto });
  }
}
