import { randomBytes } from "node:crypto";
import { Duplex, PassThrough } from "node:stream";
import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { CheckpointDamaged } from "../../platform/errors.js";
import { Channels, type Handler } from "./channels.js";

function connect(handle: Handler) {
  const [down, up] = [new PassThrough(), new PassThrough()];
  const violations: string[] = [];
  const note = (error: Error) => violations.push(error.message);
  const host = new Channels(Duplex.from({ readable: up, writable: down }), "host", () => new Promise(() => {}), note);
  new Channels(Duplex.from({ readable: down, writable: up }), "guest", handle, note);
  return { host, up, violations };
}

function frame(type: number, id: number, payload: string | Buffer, length = Buffer.from(payload).length) {
  const header = Buffer.alloc(9, type);
  header.writeUInt32BE(id, 1);
  header.writeUInt32BE(length, 5);
  return Buffer.concat([header, Buffer.from(payload)]);
}

test("carries many calls at once, each with its bytes and its result", async () => {
  const { host, violations } = connect(async (request, channel) => {
    channel.write(await channel.bytes(Number.POSITIVE_INFINITY));
    return request;
  });
  const call = async (n: number) => {
    const sent = randomBytes(n * 700_000);
    const channel = host.open({ n }).end(sent);
    expect((await channel.bytes(sent.length)).equals(sent)).toBe(true);
    expect(await channel.result).toEqual({ n });
  };
  await Promise.all([0, 1, 2, 3, 4].map(call));
  for (let n = 0; n < 600; n++) await host.call({ n });
  expect(violations).toEqual([]);
});

test("a call that is not read holds its sender back, and no other call", async () => {
  let sent = 0;
  const { host } = connect(async ({ flood }, channel) => {
    while (flood) {
      await new Promise((written) => channel.write(Buffer.alloc(100_000), written));
      sent += 100_000;
    }
    return "answered";
  });
  host.open({ flood: true });
  for (let n = 0; n < 100; n++) expect(await host.call({})).toBe("answered");
  expect(sent).toBeGreaterThan(0);
  expect(sent).toBeLessThan(2_000_000);
});

test("an error keeps its class, and closing fails every call", async () => {
  const { host } = connect(({ fail }) => (fail ? Promise.reject(new CheckpointDamaged("bad")) : new Promise(() => {})));
  await expect(host.call({ fail: true })).rejects.toThrow(CheckpointDamaged);
  const open = host.call({});
  host.close(new Error("gone"));
  await expect(open).rejects.toThrow("gone");
  await expect(host.call({})).rejects.toThrow("gone");
});

test.each([
  ["a frame of over", [frame(2, 2, "", 2 ** 31)]],
  ["an unknown kind", [frame(9, 2, "")]],
  ["a wrong id", [frame(1, 1, "{}")]],
  ["a malformed frame", [frame(1, 2, "{")]],
  ["a malformed error", [frame(1, 2, "{}"), frame(5, 2, "7")]],
  ["after the end", [frame(1, 2, "{}"), frame(3, 2, "null"), frame(2, 2, "x")]],
  ["more data than there was room for", [frame(1, 2, "{}"), frame(2, 2, Buffer.alloc(2 << 20))]],
])("reports a peer that sends %s", async (what, frames) => {
  const { up, violations } = connect(async () => null);
  up.write(Buffer.concat(frames));
  await tick();
  expect(violations).toEqual([expect.stringContaining(what)]);
});
