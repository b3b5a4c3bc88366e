// The real React hooks in jsdom, behind one small interface.
import { JSDOM } from "jsdom";
import { until } from "../support/until.js";
import { RECONNECT_AT_ONCE, webSocketFactory } from "./clients.js";

// Node's own fetch and streams stay, which vitest's jsdom environment would mix with jsdom's.
const { window } = new JSDOM("", { url: "http://localhost", pretendToBeVisual: true });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;

const { useEffect, useState, useSyncExternalStore } = await import("react");
const { renderHook } = await import("@testing-library/react/pure.js");
const { Client } = await import("@langchain/langgraph-sdk");
const { StreamController } = await import("@langchain/langgraph-sdk/stream");
const sdk = await import("@langchain/langgraph-sdk/react");
const langchain = await import("@langchain/react");

/** `@langchain/react`'s hook is this over the SDK that it pins. */
function useLatestController({ apiUrl, ...options }) {
  const [controller] = useState(
    () => new StreamController({ ...options, client: new Client({ apiUrl, apiKey: null }) }),
  );
  useEffect(() => controller.activate(), [controller]);
  return {
    ...useSyncExternalStore(controller.rootStore.subscribe, controller.rootStore.getSnapshot),
    submit: (input, settings) => controller.submit(input, settings),
    respond: (answer) => controller.respond(answer),
    stop: () => controller.stop(),
  };
}

export const HOOKS = {
  "the SDK's useStream": (options) => sdk.useStream({ ...options, reconnectOnMount: true }),
  "@langchain/react's useStream": (options) => langchain.useStream(options),
  "@langchain/react's useStream on a WebSocket": (options) =>
    langchain.useStream({ ...options, transport: "websocket", webSocketFactory }),
  "SDK 1.17's controller with a server queue": (options) => useLatestController({ ...options, queue: "server" }),
};

/** A page that shows one thread. */
export class Page {
  #threadId: string | null = null;
  #view: ReturnType<typeof renderHook>;

  constructor(
    private readonly hook: keyof typeof HOOKS,
    private readonly apiUrl: string,
    private readonly assistantId: string,
  ) {
    this.#view = this.#mount();
  }

  get stream() {
    return this.#view.result.current;
  }

  get threadId(): string {
    return this.#threadId;
  }

  /** Each message as `<type>: <text>`. A tool's output differs between agents, and is left out. */
  get lines(): string[] {
    return this.stream.messages.map(({ type, content }) => {
      const text = typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
      return type === "tool" ? type : `${type}: ${text}`;
    });
  }

  type(content: string | object[], options?: object): void {
    void this.stream.submit({ messages: [{ type: "human", content }] }, options);
  }

  answer(response: object): Promise<unknown> {
    const { respond, submit } = this.stream;
    if (this.hook === "the SDK's useStream") return submit(null, { command: { resume: response } });
    // The hook shows an interrupt from the thread's state, and can answer it only once the stream has had it too.
    return until(() =>
      respond(response).then(
        () => true,
        (error) => (/No pending interrupt/.test(error.message) ? false : Promise.reject(error)),
      ),
    );
  }

  /** Waits for the page to show something, and fails with what it shows if it has an error instead. */
  async when(test: () => unknown): Promise<void> {
    await until(() => {
      if (this.stream.error) throw this.stream.error;
      return test();
    }).catch((cause) => {
      throw new Error(`The page shows ${JSON.stringify(this.lines)}, loading: ${this.stream.isLoading}`, { cause });
    });
  }

  settlesOn(lastLine: string): Promise<void> {
    return this.when(() => !this.stream.isLoading && this.lines.at(-1) === lastLine);
  }

  reload(): void {
    this.close();
    this.#view = this.#mount();
  }

  close(): void {
    this.#view.unmount();
  }

  #mount() {
    const { apiUrl, assistantId } = this;
    return renderHook(() => {
      const [threadId, setThreadId] = useState(this.#threadId);
      const onThreadId = (id: string) => {
        this.#threadId = id;
        setThreadId(id);
      };
      const stream = HOOKS[this.hook]({
        apiUrl,
        apiKey: null,
        assistantId,
        threadId,
        onThreadId,
        ...RECONNECT_AT_ONCE,
      });
      // The SDK's hook asks only for the modes whose fields a render has read.
      void stream.messages;
      return stream;
    });
  }
}
