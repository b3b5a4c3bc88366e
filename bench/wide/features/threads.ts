import { say } from "../../../test/support/server.js";
import type { Feature } from "../feature.js";
import { many } from "../inputs.js";
import type { Json } from "../scene.js";

export const threads: Feature = {
  small: 100,
  unit: "threads",
  async setUp({ http, sdk, command, inputs, server }, size) {
    const made = await many(size, (n) =>
      http("POST /threads", { metadata: { set: "threads", n, title: `${inputs.text(80)} #${n}#` } }),
    );
    const { thread_id: id, metadata } = made[inputs.below(size)];
    const one = { metadata: { n: metadata.n } };
    const all = { metadata: { set: "threads" } };
    return {
      read: {
        grows: "constant",
        expect: metadata.title,
        HTTP: async () => (await http(`GET /threads/${id}`)).metadata.title,
        SDK: async () => (await sdk.threads.get(id)).metadata?.title,
      },
      "list the newest": {
        grows: "constant",
        expect: 20,
        HTTP: async () => (await http("POST /threads/search", { limit: 20 })).length,
        SDK: async () => (await sdk.threads.search({ limit: 20 })).length,
        command: async () => (await command("threads", "ls")).length,
      },
      "search by metadata": {
        grows: "constant",
        expect: [id],
        HTTP: async () => (await http("POST /threads/search", one)).map((thread: Json) => thread.thread_id),
        SDK: async () => (await sdk.threads.search(one)).map((thread) => thread.thread_id),
      },
      "search for a phrase": {
        grows: "linear",
        expect: id,
        HTTP: async () => (await http("POST /threads/search", { query: `#${metadata.n}#` }))[0].thread_id,
      },
      count: {
        grows: "linear",
        expect: size,
        HTTP: () => http("POST /threads/count", all),
        SDK: () => sdk.threads.count(all),
      },
      create: {
        grows: "constant",
        expect: "idle",
        HTTP: async () => (await http("POST /threads", {})).status,
        SDK: async () => (await sdk.threads.create()).status,
      },
      update: {
        grows: "constant",
        expect: true,
        HTTP: async () => (await http(`PATCH /threads/${id}`, { metadata: { a: true } })).metadata.a,
        SDK: async () => (await sdk.threads.update(id, { metadata: { b: true } })).metadata?.b,
      },
      share: {
        grows: "constant",
        expect: 1,
        fresh: () => server.thread(),
        HTTP: async (thread) => {
          await http(`PUT /threads/${thread}/shares/team`, { access: "read" });
          return (await http(`GET /threads/${thread}/shares`)).shares.length;
        },
      },
    };
  },
};

export const conversation: Feature = {
  small: 6,
  unit: "turns",
  async setUp({ http, sdk, command, inputs, server }, size) {
    const id = await server.thread();
    for (let turn = 0; turn < size; turn++) await sdk.runs.wait(id, "echo", { input: say(inputs.text(1000)) });
    const messages = 2 * size;
    const text = inputs.text(1000);
    const count = (state: Json): number => state.values.messages.length;
    const countOf = async (thread: Json): Promise<number> => count(await thread);
    const fresh = async (): Promise<string> => (await sdk.threads.copy(id)).thread_id;
    const turnBefore = async (thread: string): Promise<string> =>
      String((await sdk.threads.getHistory(thread, { limit: 4 }))[3]?.checkpoint.checkpoint_id);
    const gone = async (thread: string): Promise<number> => (await server.fetch(`/threads/${thread}`)).status;
    const kept = async (thread: string): Promise<number[]> => (await sdk.threads.getHistory(thread)).map(count);
    const search = { ids: [id], values: { messages: [{ type: "ai" }] } };
    return {
      state: {
        grows: "linear",
        expect: messages,
        HTTP: () => countOf(http(`GET /threads/${id}/state`)),
        SDK: () => countOf(sdk.threads.getState(id)),
        command: () => countOf(command("threads", "show", id)),
      },
      "a page of history": {
        grows: "linear",
        expect: messages - 6,
        HTTP: async () => count((await http(`POST /threads/${id}/history`, { limit: 10 }))[9]),
        SDK: async () => count((await sdk.threads.getHistory(id, { limit: 10 }))[9]),
      },
      "a page of runs": {
        grows: "constant",
        expect: 5,
        HTTP: async () => (await http(`GET /threads/${id}/runs?limit=5`)).length,
        SDK: async () => (await sdk.runs.list(id, { limit: 5 })).length,
      },
      "a page of checkpoints": {
        grows: "constant",
        expect: 10,
        HTTP: async () => (await http(`GET /threads/${id}/checkpoints?limit=10`)).length,
        command: async () => (await command("checkpoints", "ls", id, "--limit", "10")).length,
      },
      "search by values": {
        grows: "linear",
        expect: messages,
        HTTP: async () => count((await http("POST /threads/search", search))[0]),
        SDK: async () => count((await sdk.threads.search(search))[0]),
      },
      fork: {
        grows: "linear",
        expect: messages,
        HTTP: () => countOf(http(`POST /threads/${id}/copy`, {})),
        SDK: () => countOf(sdk.threads.copy(id)),
        command: () => countOf(command("threads", "fork", id)),
      },
      "another turn": {
        grows: "linear",
        expect: messages + 2,
        fresh,
        HTTP: async (thread) =>
          (await http(`POST /threads/${thread}/runs/wait`, { assistant_id: "echo", input: say(text) })).messages.length,
        SDK: async (thread) => count({ values: await sdk.runs.wait(thread, "echo", { input: say(text) }) }),
        command: (thread) => countOf(command("run", "echo", text, "--thread", thread, "--no-stdin")),
      },
      "edit the state": {
        grows: "linear",
        expect: messages + 1,
        fresh,
        HTTP: (thread) =>
          http(`POST /threads/${thread}/state`, { values: say(text) }).then(() => countOf(sdk.threads.get(thread))),
        SDK: (thread) =>
          sdk.threads.updateState(thread, { values: say(text) }).then(() => countOf(sdk.threads.get(thread))),
      },
      rewind: {
        grows: "linear",
        expect: messages - 2,
        fresh: () => fresh().then(async (thread) => `${thread} ${await turnBefore(thread)}`),
        HTTP: (place) => {
          const [thread, checkpoint_id] = place.split(" ");
          return countOf(http(`POST /threads/${thread}/rewind`, { checkpoint_id }));
        },
        command: (place) => countOf(command("threads", "rewind", ...place.split(" "), "--no-stdin")),
      },
      prune: {
        grows: "linear",
        expect: [messages],
        fresh,
        HTTP: (thread) =>
          http("POST /threads/prune", { thread_ids: [thread], strategy: "keep_latest" }).then(() => kept(thread)),
        SDK: (thread) => sdk.threads.prune([thread], { strategy: "keep_latest" }).then(() => kept(thread)),
      },
      delete: {
        grows: "linear",
        expect: 404,
        fresh,
        HTTP: (thread) => http(`DELETE /threads/${thread}`).then(() => gone(thread)),
        SDK: (thread) => sdk.threads.delete(thread).then(() => gone(thread)),
        command: (thread) => command("threads", "rm", thread).then(() => gone(thread)),
      },
    };
  },
};
