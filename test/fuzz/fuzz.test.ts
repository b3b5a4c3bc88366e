import { beforeAll, expect, test } from "vitest";
import { createDatabase } from "../support/postgres.js";
import { fuzz } from "./fuzz.js";
import { startTarget, type Target } from "./targets.js";

let target: Target;
beforeAll(async () => {
  target = await startTarget(await createDatabase());
  return target.close;
});

test.each([{ input: { messages: [-1] } }, { command: { update: { messages: [-1] } } }])(
  "a thread can still be read after a reducer has refused %j",
  async (request) => {
    const { server } = target;
    const thread = await server.thread();
    await server.turn(thread, "echo", "Hello");
    const outcome = await server.fetch(`/threads/${thread}/runs/wait`, { json: { assistant_id: "echo", ...request } });
    expect(await outcome.json()).toHaveProperty("__error__");
    expect((await server.client.threads.getState(thread)).values.messages).toHaveLength(2);
    expect((await server.client.threads.getHistory(thread))[0].values.messages).toHaveLength(2);
  },
);

test("no request made from the OpenAPI document fails the server, and every answer is as documented", async () => {
  const { problems, neverAccepted, operations } = await fuzz(target, { seed: 1, rounds: 1, tries: 4 });
  expect(problems).toEqual([]);
  // A fuzzer whose requests are all refused would prove nothing.
  expect(neverAccepted.length, neverAccepted.join()).toBeLessThan(operations / 10);
}, 300_000);
