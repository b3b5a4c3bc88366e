import {
  getConfigTypeSchema,
  getInputTypeSchema,
  getOutputTypeSchema,
  getUpdateTypeSchema,
} from "@langchain/langgraph/zod/schema";
import type { AgentDrawing, AgentSchemas, Outline } from "../../engine/runs/agent.js";
import type { JsonObject } from "../../platform/json.js";
import type { Graph, GraphSource } from "./load.js";
import { toRunnableConfig } from "./run-config.js";

type Fields = Record<string, unknown> | undefined;

/** State declared with `Annotation` has types only in its source, so its schema can only name the fields. */
function namesOnly(fields: Fields): JsonObject | null {
  if (!fields) return null;
  const names = Object.keys(fields).filter((name) => !name.startsWith("__"));
  const properties = Object.fromEntries(names.map((name) => [name, name === "messages" ? { type: "array" } : {}]));
  return { $schema: "http://json-schema.org/draft-07/schema#", type: "object", properties };
}

function schemasOf(graph: Graph): AgentSchemas {
  const builder = (graph as { builder?: Record<string, Fields> }).builder ?? {};
  const schema = (declared: (graph: unknown) => unknown, fields: Fields): JsonObject | null => {
    try {
      return (declared(graph) as JsonObject | undefined) ?? namesOnly(fields);
    } catch {
      // Not every zod type has a JSON Schema.
      return namesOnly(fields);
    }
  };
  return {
    input: schema(getInputTypeSchema, builder._inputDefinition),
    output: schema(getOutputTypeSchema, builder._outputDefinition),
    state: schema(getUpdateTypeSchema, builder._schemaDefinition),
    config: schema(getConfigTypeSchema, builder._configSchema),
  };
}

export function graphOutline(source: GraphSource): Outline {
  const open = (config: JsonObject): Promise<Graph> =>
    source(toRunnableConfig(config), { accessContext: "assistants.read", executionRuntime: null });
  return {
    schemas: async (config) => schemasOf(await open(config)),
    drawing: async (config, xray) => {
      const options = { ...toRunnableConfig(config), xray };
      return (await (await open(config)).getGraphAsync(options)).toJSON() as AgentDrawing;
    },
    subgraphs: async (config, { namespace, recurse }) => {
      const found: [string, AgentSchemas][] = [];
      for await (const [name, subgraph] of (await open(config)).getSubgraphsAsync(namespace, recurse)) {
        found.push([name, schemasOf(subgraph)]);
      }
      return Object.fromEntries(found);
    },
  };
}
