import { expect, test } from "vitest";
import { openAIEndpoint } from "./openai.js";
import { inspectResponses } from "./openai-features.js";

test.each([
  [undefined, "https://api.openai.com/v1/responses"],
  ["http://127.0.0.1:9", "http://127.0.0.1:9/v1/responses"],
  ["https://proxy.example/openai/v1/?api-version=1", "https://proxy.example/openai/v1/responses?api-version=1"],
])("OPENAI_BASE_URL=%s leads to %s", (OPENAI_BASE_URL, url) => {
  expect(openAIEndpoint({}, { OPENAI_API_KEY: "made-up", OPENAI_BASE_URL }).url.href).toBe(url);
});

test.each([
  [{}, "Set OPENAI_API_KEY"],
  [{ OPENAI_API_KEY: "made up" }, "holds a space"],
  [{ OPENAI_API_KEY: "made-up", OPENAI_BASE_URL: "example" }, "not an http(s) URL"],
  [{ OPENAI_API_KEY: "made-up", OPENAI_BASE_URL: "https://a:b@proxy.example" }, "holds a password"],
])("refuses %j", (env, message) => {
  expect(() => openAIEndpoint({}, env)).toThrow(message);
});

const saying = (part: object) => ({ input: [{ role: "user", content: [part] }] });

test.each([
  [{ tools: [{ type: "function", parameters: { tools: [{ type: "mcp" }], file_id: {} } }, { type: "custom" }] }, []],
  [saying({ type: "input_image", image_url: "data:image/png;base64,AA==" }), []],
  [
    { tools: [{ type: "web_search_preview" }, { type: "mcp" }, { type: "code_interpreter" }] },
    ["fetch", "mcp", "other"],
  ],
  [{ input: [{ type: "additional_tools", tools: [{ type: "namespace", tools: [{ type: "mcp" }] }] }] }, ["mcp"]],
  [saying({ type: "input_file", file_url: "https://files.example/a" }), ["fetch"]],
  [{ input: [{ type: "function_call_output", output: [{ image_url: "https://files.example/a" }] }] }, ["fetch"]],
  [saying({ type: "input_file", file_id: "file-1" }), ["other"]],
  [{ input: [{ id: "msg_1" }], previous_response_id: "resp_1", background: true }, ["other", "other", "other"]],
])("finds in %j the provider's work %j", (body, kinds) => {
  expect(inspectResponses(body).features.map(({ kind }) => kind)).toEqual(kinds);
});
