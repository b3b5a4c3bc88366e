import { expect, onTestFinished, test } from "vitest";
import { type ScriptedReply, startScriptedModel } from "./scripted-model.js";

async function ask(reply: ScriptedReply, body: object) {
  const model = await startScriptedModel([reply]);
  onTestFinished(() => model.close());
  const request = { method: "POST", body: JSON.stringify({ model: "some-model", input: "Hello", ...body }) };
  const response = await fetch(`${model.url}/v1/responses`, request);
  return { status: response.status, body: JSON.parse(await response.text()), request: model.requests[0] };
}

test("calls a tool directly, or from a script when the request offers it only that way", async () => {
  const reply = { toolCalls: [{ name: "exec_command", input: { cmd: "ls" } }] };
  expect((await ask(reply, { tools: [{ type: "function", name: "exec_command" }] })).body.output).toMatchObject([
    { type: "function_call", name: "exec_command", arguments: '{"cmd":"ls"}' },
  ]);
  expect((await ask(reply, { tools: [{ type: "custom", name: "exec" }] })).body.output).toMatchObject([
    { type: "custom_tool_call", name: "exec", input: 'text(await tools.exec_command({"cmd":"ls"}));' },
  ]);
});

test("tells the script where the conversation stands, and refuses a call or an output that is alone", async () => {
  const call = { type: "function_call", call_id: "a", name: "x", arguments: "{}" };
  const output = { type: "function_call_output", call_id: "a", output: "unsupported call: x" };
  const said = ["<environment_context>Here</environment_context>", "Go"].map((content) => ({ role: "user", content }));
  expect((await ask("ok", { input: [...said, call, output] })).request).toMatchObject({
    prompts: ["Go"],
    step: 1,
    toolResults: [{ id: "a", content: "unsupported call: x", isError: true }],
  });
  for (const alone of [call, output]) expect((await ask("ok", { input: [alone] })).status).toBe(400);
});
