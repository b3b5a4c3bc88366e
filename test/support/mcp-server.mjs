// An MCP server with one tool, `shout`. Run as a program, it speaks on standard input and output.
import { createInterface } from "node:readline";

export function respond({ id, method, params }) {
  const results = {
    initialize: () => ({
      protocolVersion: params.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "shouter", version: "1" },
    }),
    "tools/list": () => ({
      tools: [{ name: "shout", inputSchema: { type: "object", properties: { text: { type: "string" } } } }],
    }),
    "tools/call": () => ({
      content: [{ type: "text", text: params.arguments.text.toUpperCase() + (process.env.SUFFIX ?? "") }],
    }),
  };
  if (id === undefined) return undefined;
  const answer = results[method] ? { result: results[method]() } : { error: { code: -32601, message: "Not known." } };
  return JSON.stringify({ jsonrpc: "2.0", id, ...answer });
}

if (process.argv[2] === "stdio") {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = respond(JSON.parse(line));
    if (answer) console.log(answer);
  }
}
