import { once } from "node:events";
import { createServer as createHttpServer, request } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { SILENT } from "../lifecycle/log.js";
import { DEFAULT_ACCESS } from "./access.js";
import { claudeEndpoint } from "./claude-endpoint.js";
import { claudeUpstream } from "./claude-upstream.js";
import { ModelGateway } from "./gateway.js";

const KEY = "made-up-real-key";

async function setUp(answer) {
  const seen = [];
  const upstream = createHttpServer(async (incoming, response) => {
    seen.push({ url: incoming.url, headers: incoming.headers, body: await text(incoming) });
    answer(response);
  });
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  const tokens = [];
  const baseUrl = new URL(`http://127.0.0.1:${upstream.address().port}/base/`);
  const endpoint = claudeEndpoint({ id: "m", baseUrl: baseUrl.href, apiKey: KEY }, {});
  const attempt = { owner: "me", runId: "r", report: ({ usage }) => tokens.push(usage) };
  const gateway = new ModelGateway({ upstream: claudeUpstream(endpoint, SILENT), access: DEFAULT_ACCESS, attempt });
  const door = createServer((socket) => gateway.accept(socket));
  await once(door.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void [upstream.close(), upstream.closeAllConnections(), door.close()]);
  const call = async (path = "/v1/messages?beta=true", { method = "POST", headers = {} } = {}) => {
    const options = { host: "127.0.0.1", port: door.address().port, path, method, headers, agent: false };
    return (await once(request(options).end(method === "POST" ? '{"model":"m"}' : undefined), "response"))[0];
  };
  return { gateway, call, seen, tokens };
}

test("adds the key, passes on only the model's headers, and counts tokens", async () => {
  const events =
    'data: {"message":{"usage":{"input_tokens":7,"output_tokens":1}}}\n\ndata: {"usage":{"output_tokens":5}}\n\n';
  const { call, seen, tokens } = await setUp((response) =>
    response.writeHead(200, { "content-type": "text/event-stream", "set-cookie": "a=b" }).end(events),
  );
  const headers = { "x-api-key": "placeholder", authorization: "Bearer x", cookie: "c", "anthropic-beta": "b" };
  const response = await call(undefined, { headers });
  expect([await text(response), response.headers["set-cookie"]]).toEqual([events, undefined]);
  expect(seen).toMatchObject([
    { url: "/base/v1/messages?beta=true", body: '{"model":"m"}', headers: { "x-api-key": KEY, "anthropic-beta": "b" } },
  ]);
  expect(seen[0].headers.authorization).toBe(`Bearer ${KEY}`);
  expect(Object.keys(seen[0].headers)).not.toContain("cookie");
  expect(tokens).toEqual([{ input_tokens: 7 }, { output_tokens: 1 }, { output_tokens: 4 }]);
});

test("forwards no other path or method, and nothing too large", async () => {
  const { call, seen } = await setUp((response) => response.end());
  for (const path of [
    "/v1/files",
    "/v1/messages/batches",
    "/v1/messages/../files",
    "/v1/messages?x=1",
    "/v1/messages%2fbatches",
  ]) {
    expect((await call(path)).statusCode).toBe(403);
  }
  expect((await call("/v1/messages", { method: "GET" })).statusCode).toBe(403);
  expect((await call("/v1/messages", { headers: { "content-length": 2 ** 30 } })).statusCode).toBe(413);
  expect(seen).toEqual([]);
});

test("keeps the key out of an error that quotes it", async () => {
  const { call } = await setUp((response) => response.writeHead(401).end(`${KEY} is not valid`));
  expect(await text(await call())).toContain("[key] is not valid");
});

test("cuts a response off when its run ends, and serves nothing after", async () => {
  const { gateway, call, seen } = await setUp((response) => response.write("begun"));
  const response = await call();
  gateway.close();
  await expect(text(response)).rejects.toThrow();
  await expect(call()).rejects.toThrow();
  expect(seen).toHaveLength(1);
});
