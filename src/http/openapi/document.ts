import type { z } from "zod";
import { runOptions } from "../../client/wire/runs.js";
import type { LimitSettings } from "../../engine/limits/settings.js";
import { VERSION } from "../../platform/version.js";
import { access } from "./access.js";
import { company } from "./company.js";
import { store, workspaces } from "./files.js";
import { referTo, type Schema, toSchema } from "./json-schema.js";
import type { Answer, Operation } from "./operation.js";
import { RESOURCES } from "./resources.js";
import { approvals, crons, runs, streams, webhooks } from "./runs.js";
import { server } from "./server.js";
import { assistants, states, threads } from "./threads.js";

const AREAS = [
  assistants,
  threads,
  states,
  runs,
  streams,
  workspaces,
  approvals,
  crons,
  webhooks,
  store,
  company,
  access,
  server,
];

type Content = Record<string, { schema?: Schema }>;

export interface Parameter {
  name: string;
  in: "path" | "query" | "header";
  required: boolean;
  schema: Schema;
}

export interface DescribedOperation {
  operationId: string;
  summary: string;
  description?: string;
  tags: string[];
  security?: [];
  parameters: Parameter[];
  requestBody?: { required: boolean; content: Content };
  responses: Record<string, { description?: string; content?: Content; $ref?: string }>;
}

/** The part of OpenAPI 3.1 that the server writes. */
export interface ApiDocument {
  openapi: string;
  info: { title: string; version: string; description: string };
  servers: { url: string }[];
  security: Record<string, []>[];
  tags: { name: string; description: string }[];
  paths: Record<string, Record<string, DescribedOperation>>;
  components: { schemas: Record<string, Schema>; responses: object; securitySchemes: object };
}

const json = (schema: Schema): Content => ({ "application/json": { schema } });

const FAILURE = {
  description: "A refusal or a failure. `error` is a stable name, and `message` gives the cause.",
  headers: {
    "Retry-After": { description: "Seconds to wait, when a limit was reached.", schema: { type: "integer" } },
  },
  content: json(referTo("Error")),
};

function contentOf(answer: NonNullable<Answer>): Content {
  if (Array.isArray(answer)) return json({ type: "array", items: referTo(answer[0]) });
  return answer.includes("/") ? { [answer]: {} } : json(referTo(answer));
}

function responsesOf({ returns, also = {} }: Operation): DescribedOperation["responses"] {
  const switches = 101 in also;
  return {
    ...(returns ? { 200: { description: "Done.", content: contentOf(returns) } } : {}),
    ...(returns || switches ? {} : { 204: { description: "Done." } }),
    ...Object.fromEntries(Object.entries(also).map(([status, description]) => [status, { description }])),
    default: { $ref: "#/components/responses/Failure" },
  };
}

function parametersOf({ path, query, headers }: Operation, limits: LimitSettings): Parameter[] {
  const fields = (place: Parameter["in"], object: z.ZodObject | undefined): Parameter[] => {
    const { properties = {}, required = [] } = object ? toSchema(object, limits) : {};
    return Object.entries(properties).map(([name, schema]) => {
      return { name, in: place, required: required.includes(name), schema: schema as Schema };
    });
  };
  const inPath = [...path.matchAll(/{(\w+)}/g)].map(([, name = ""]): Parameter => {
    return { name, in: "path", required: true, schema: { type: "string" } };
  });
  return [...inPath, ...fields("query", query), ...fields("header", headers)];
}

function describe(operation: Operation, tag: string, limits: LimitSettings): DescribedOperation {
  const { name, note, body, open } = operation;
  const words = name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  return {
    operationId: name,
    summary: words.charAt(0).toUpperCase() + words.slice(1),
    description: note,
    tags: [tag],
    security: open ? [] : undefined,
    parameters: parametersOf(operation, limits),
    requestBody: body && {
      // No body at all is an empty object.
      required: !body.safeParse({}).success,
      content: json(body === runOptions ? referTo("RunOptions") : toSchema(body, limits)),
    },
    responses: responsesOf(operation),
  };
}

export function buildDocument(limits: LimitSettings): ApiDocument {
  const paths: ApiDocument["paths"] = {};
  for (const { name, operations } of AREAS) {
    for (const operation of operations) {
      paths[operation.path] = { ...paths[operation.path], [operation.method]: describe(operation, name, limits) };
    }
  }
  const named = Object.entries({ RunOptions: runOptions, ...RESOURCES });
  return {
    openapi: "3.1.0",
    info: {
      title: "Tidemark",
      version: VERSION,
      description:
        "Runs coding agents and LangGraph graphs durably. A field of a body that is `null` counts as absent.",
    },
    // Relative to the document, so it holds behind any proxy and beneath any prefix.
    servers: [{ url: "." }],
    security: [{ apiKey: [] }, { bearer: [] }, {}],
    tags: AREAS.map(({ name, description }) => ({ name, description })),
    paths,
    components: {
      schemas: Object.fromEntries(named.map(([name, schema]) => [name, toSchema(schema, limits)])),
      responses: { Failure: FAILURE },
      securitySchemes: {
        apiKey: { type: "apiKey", in: "header", name: "x-api-key" },
        bearer: { type: "http", scheme: "bearer" },
      },
    },
  };
}
