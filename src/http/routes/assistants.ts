import { Hono } from "hono";
import {
  changes,
  deleting,
  drawingOptions,
  filter,
  newAssistant,
  search,
  subgraphOptions,
  versionChoice,
  versionSearch,
} from "../../client/wire/assistants.js";
import type { Assistant } from "../../engine/assistants/assistants.js";
import { outlineOf } from "../../engine/assistants/outline.js";
import type { Outline } from "../../engine/runs/agent.js";
import { TidemarkError } from "../../platform/errors.js";
import type { Call, Environment, Services } from "../context.js";
import { createOnce } from "../idempotency.js";
import { paged } from "../paging.js";
import { readBody, readQuery, select } from "../requests.js";

export function assistantRoutes(services: Services): Hono<Environment> {
  const { assistants, pruning, agents } = services;
  const name = (c: Call): string => c.req.param("assistant") ?? "";

  async function outlined(c: Call): Promise<Assistant & { outline: Outline }> {
    const assistant = await assistants.get(c.var.principal, name(c));
    const agent = agents.get(assistant.graph_id);
    if (agent) return { ...assistant, outline: outlineOf(agent) };
    const message = `Assistant ${assistant.assistant_id} runs ${assistant.graph_id}, which this server does not have.`;
    throw new TidemarkError("AssistantNotFound", "not-found", message);
  }

  return new Hono<Environment>()
    .post("/", async (c) => {
      const body = await readBody(c, newAssistant);
      const assistant = await createOnce(c, services, body, {
        make: (receipt) => assistants.create(c.var.principal, body, receipt),
        find: (id) => assistants.get(c.var.principal, id),
      });
      return c.json(assistant);
    })
    .post("/search", async (c) => {
      const query = await readBody(c, search);
      const found = await paged(c, query, (query) => assistants.search(c.var.principal, query));
      return c.json(found.map((assistant) => select(assistant, query.select)));
    })
    .post("/count", async (c) => c.json(await assistants.count(c.var.principal, await readBody(c, filter))))
    .get("/:assistant", async (c) => c.json(await assistants.get(c.var.principal, name(c))))
    .patch("/:assistant", async (c) =>
      c.json(await assistants.update(c.var.principal, name(c), await readBody(c, changes))),
    )
    .delete("/:assistant", async (c) => {
      const { principal } = c.var;
      const { delete_threads } = readQuery(c, deleting);
      await assistants.delete(principal, name(c), async (assistant_id) => {
        if (delete_threads) await pruning.deleteMatching(principal, { metadata: { assistant_id } });
      });
      return c.body(null, 204);
    })
    .post("/:assistant/versions", async (c) => {
      const query = await readBody(c, versionSearch);
      return c.json(await paged(c, query, (query) => assistants.versions(c.var.principal, name(c), query)));
    })
    .post("/:assistant/latest", async (c) => {
      const { version } = await readBody(c, versionChoice);
      return c.json(await assistants.setLatest(c.var.principal, name(c), version));
    })
    .get("/:assistant/graph", async (c) => {
      const query = readQuery(c, drawingOptions);
      const { outline, config } = await outlined(c);
      return c.json(await outline.drawing(config, query.xray));
    })
    .get("/:assistant/schemas", async (c) => {
      const { outline, config, graph_id } = await outlined(c);
      const schemas = await outline.schemas(config);
      return c.json({
        graph_id,
        input_schema: schemas.input,
        output_schema: schemas.output,
        state_schema: schemas.state,
        config_schema: schemas.config,
        context_schema: schemas.config,
      });
    })
    .get("/:assistant/subgraphs/:namespace?", async (c) => {
      const { recurse } = readQuery(c, subgraphOptions);
      const { outline, config } = await outlined(c);
      return c.json(await outline.subgraphs(config, { namespace: c.req.param("namespace"), recurse }));
    });
}
