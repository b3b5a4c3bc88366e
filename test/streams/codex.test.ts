import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { agentsFor, CODEX_MODES, execCommand, printed, TestModel } from "../support/harnesses.js";
import { Server, say } from "../support/server.js";
import { until } from "../support/until.js";
import { APPROVE } from "./agents.js";
import { gather } from "./clients.js";

test("Codex asks, is answered and streams its reply over the thread protocol", async () => {
  const model = new TestModel();
  const agents = agentsFor(CODEX_MODES, { asking: { requireApproval: true } });
  const server = await Server.on("postgres", { agents }, { env: await model.start() });
  onTestFinished(() => model.endpoint.close());
  model.replies(execCommand("echo 4", "Let me see."), "It is four.");
  const thread = randomUUID();
  const open = () => {
    const handle = server.client.threads.stream(thread, { assistantId: "codex-functions.asking" });
    onTestFinished(() => handle.close());
    return { handle, messages: gather(handle.messages), calls: gather(handle.toolCalls) };
  };
  const texts = ({ items }) => Promise.all(items.map((message) => message.text));

  const first = open();
  await first.handle.run.start({ input: say("Add two and two") });
  await first.handle.output;
  expect((await texts(first.messages)).join("")).toBe("Let me see.");
  const { interruptId, payload } = await until(() => first.handle.interrupts[0]);
  expect(payload).toMatchObject({ actionRequests: [{ name: "exec_command", args: { cmd: "echo 4" } }] });

  const second = open();
  await second.handle.input.respond({ namespace: [], interrupt_id: interruptId, response: APPROVE });
  expect((await second.handle.output).messages.at(-1).text).toBe("It is four.");
  expect(await texts(second.messages)).toEqual(["It is four."]);
  expect(printed(await (await second.calls.find(({ name }) => name === "exec_command")).output)).toBe("4");
});
