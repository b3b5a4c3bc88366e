import { expect, test } from "vitest";
import { encodeEvent } from "./append.js";

test("puts a notice in the place of an event that is too large", () => {
  const { channel, body } = encodeEvent({ channel: "tools", data: " ".repeat(2 ** 25) });
  expect([channel, JSON.parse(body).data.payload.message]).toEqual(["custom", expect.stringMatching(/^A tools event/)]);
});
