import { createHash } from "node:crypto";
import { Ajv2020 } from "ajv/dist/2020.js";
import { JSDOM } from "jsdom";
import { beforeAll, expect, test } from "vitest";
import { createServer } from "../../src/app/server.js";
import type { ApiDocument } from "../../src/http/openapi/document.js";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";
import { createDatabase } from "../support/postgres.js";

let base: string;
let document: ApiDocument;

beforeAll(async () => {
  const options = { port: 0, log: "silent", role: "api", env: cleanEnvironment(), apiKey: "made-up-key" } as const;
  const data = { dataDir: temporaryFolder(), databaseUrl: await createDatabase() };
  const server = await createServer({ company: {}, http: { mount_prefix: "/api" } }, { ...options, ...data });
  base = `${server.url}/api`;
  document = await (await fetch(`${base}/openapi.json`)).json();
  return () => server.close();
});

const operations = () =>
  Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );

test("its names are unique, its schemas are valid and its references lead somewhere", () => {
  const names = operations().map(({ operationId }) => operationId);
  expect(names).toEqual([...new Set(names)]);
  const ajv = new Ajv2020();
  const schemas: object[] = Object.values(document.components.schemas);
  JSON.stringify(document, (key, value) => {
    if (key === "schema") schemas.push(value);
    if (key === "$ref") expect(document).toHaveProperty(value.split("/").slice(1));
    return value;
  });
  expect(schemas.filter((schema) => !ajv.validateSchema(schema))).toEqual([]);
});

test("a request's schema says what the route's parser does", () => {
  expect(document.components.schemas.RunOptions).toMatchObject({
    required: ["assistant_id"],
    properties: {
      metadata: { type: "object" },
      checkpoint_id: { type: "string", format: "uuid" },
      multitask_strategy: { default: "enqueue", enum: ["enqueue", "reject", "interrupt", "rollback"] },
    },
  });
  expect(document.paths["/company/tasks"].get.parameters).toContainEqual({
    name: "limit",
    in: "query",
    required: false,
    schema: { type: "integer", default: 100, minimum: 1, maximum: 1000 },
  });
});

test("an operation that is said to need no credentials needs none, at the address that the document gives", async () => {
  const root = new URL(document.servers[0].url, `${base}/openapi.json`);
  expect(root.href).toBe(`${base}/`);
  const open = operations().filter(({ security, path }) => security?.length === 0 && !path.includes("{"));
  const statuses = await Promise.all(open.map(async ({ path }) => (await fetch(new URL(`.${path}`, root))).status));
  expect(new Set(statuses)).toEqual(new Set([200]));
});

test("the reference shows every operation, runs no script and loads nothing", async () => {
  const response = await fetch(`${base}/docs`);
  const page = new JSDOM(await response.text()).window.document;
  const style = createHash("sha256").update(page.querySelector("style").textContent).digest("base64");
  expect(response.headers.get("content-security-policy")).toContain(`default-src 'none'; style-src 'sha256-${style}';`);
  expect(page.querySelectorAll("script, link, [src], [style]")).toHaveLength(0);
  expect(operations().filter(({ operationId }) => !page.getElementById(operationId))).toEqual([]);
  expect(page.getElementById("searchThreads").textContent).toMatch(/limit\s+integer; default 10; at least 1/);
  const links = [...page.querySelectorAll("a")].map((link) => link.getAttribute("href"));
  expect(links.filter((href) => !page.getElementById(href.slice(1)))).toEqual(["openapi.json"]);
});
