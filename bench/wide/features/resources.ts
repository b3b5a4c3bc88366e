import { say } from "../../../test/support/server.js";
import type { Feature } from "../feature.js";
import { many } from "../inputs.js";
import type { Json } from "../scene.js";

export const assistants: Feature = {
  small: 60,
  unit: "assistants",
  async setUp({ http, sdk, inputs }, size) {
    const made = await many(size, (n) =>
      http("POST /assistants", { graph_id: "echo", name: inputs.text(40), metadata: { set: "assistants", n } }),
    );
    const { assistant_id: id, metadata } = made[inputs.below(size)];
    const all = { metadata: { set: "assistants" } };
    const config = { configurable: { tone: inputs.text(200) } };
    return {
      "search by metadata": {
        grows: "constant",
        expect: id,
        HTTP: async () => (await http("POST /assistants/search", { metadata }))[0].assistant_id,
        SDK: async () => (await sdk.assistants.search({ metadata }))[0]?.assistant_id,
      },
      count: {
        grows: "linear",
        expect: size,
        HTTP: () => http("POST /assistants/count", all),
        SDK: () => sdk.assistants.count(all),
      },
      "make a version": {
        grows: "constant",
        expect: config,
        HTTP: async () => (await http(`PATCH /assistants/${id}`, { config })).config,
        SDK: async () => (await sdk.assistants.update(id, { config })).config,
      },
      "draw its graph": {
        grows: "constant",
        expect: "reply",
        HTTP: async () => (await http(`GET /assistants/${id}/graph`)).edges[0].target,
        SDK: async () => (await sdk.assistants.getGraph(id)).edges[0]?.target,
      },
    };
  },
};

export const crons: Feature = {
  small: 40,
  unit: "crons",
  async setUp({ http, sdk, inputs }, size) {
    // Half a year away, so that none falls due.
    const schedule = `${inputs.below(60)} 0 1 ${((new Date().getUTCMonth() + 6) % 12) + 1} *`;
    const cron = (): Json => ({ assistant_id: "echo", schedule, input: say(inputs.text(300)) });
    const made = await many(size, (n) => http("POST /runs/crons", { ...cron(), metadata: { n } }));
    const { cron_id: id } = made[inputs.below(size)];
    return {
      list: {
        grows: "constant",
        expect: 10,
        HTTP: async () => (await http("POST /runs/crons/search", {})).length,
        SDK: async () => (await sdk.crons.search()).length,
      },
      count: {
        grows: "linear",
        expect: size,
        HTTP: () => http("POST /runs/crons/count", {}),
        SDK: () => sdk.crons.count(),
      },
      create: {
        grows: "constant",
        expect: schedule,
        HTTP: async () => (await http("POST /runs/crons", cron())).schedule,
        SDK: async () => (await sdk.crons.create("echo", cron())).schedule,
      },
      pause: {
        grows: "constant",
        expect: null,
        HTTP: async () => (await http(`PATCH /runs/crons/${id}`, { enabled: false })).next_run_date,
        SDK: async () => (await sdk.crons.update(id, { enabled: false })).next_run_date,
      },
    };
  },
};

export const memory: Feature = {
  small: 100,
  unit: "items",
  async setUp({ http, sdk, inputs }, size) {
    const items = await many(size, async (n) => {
      const item = {
        namespace: ["notes", `shelf${n % 10}`],
        key: `k${n}`,
        value: { n, text: `${inputs.text(1000)} z${n}z` },
      };
      await http("PUT /store/items", item);
      return item;
    });
    const { namespace, key, value } = items[inputs.below(size)] as (typeof items)[number];
    const search = (query: object): Promise<Json> =>
      http("POST /store/items/search", { namespace_prefix: ["notes"], ...query });
    const best = ({ items }: Json): string => items[0].key;
    const [filter, query] = [{ n: value.n }, value.text];
    const read = async (): Promise<unknown> =>
      (await http(`GET /store/items?namespace=${namespace.join(".")}&key=${key}`)).value;
    return {
      "put and get": {
        grows: "constant",
        expect: value,
        HTTP: () => http("PUT /store/items", { namespace, key, value }).then(read),
        SDK: () =>
          sdk.store.putItem(namespace, key, value).then(async () => (await sdk.store.getItem(namespace, key))?.value),
      },
      "list the newest": {
        grows: "constant",
        expect: key,
        HTTP: () => search({}).then(best),
        SDK: () => sdk.store.searchItems(["notes"]).then(best),
      },
      "search by a filter": {
        grows: "linear",
        expect: key,
        HTTP: () => search({ filter }).then(best),
        SDK: () => sdk.store.searchItems(["notes"], { filter }).then(best),
      },
      "search by a paragraph's words": {
        grows: "linear",
        expect: key,
        HTTP: () => search({ query }).then(best),
        SDK: () => sdk.store.searchItems(["notes"], { query }).then(best),
      },
      "list namespaces": {
        grows: "linear",
        expect: 10,
        HTTP: async () => (await http("POST /store/namespaces", { prefix: ["notes"] })).namespaces.length,
        SDK: async () => (await sdk.store.listNamespaces({ prefix: ["notes"] })).namespaces.length,
      },
    };
  },
};
