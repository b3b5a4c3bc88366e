// Only the last test connects, and only to its own server. The others look at the verdict alone.
import { once } from "node:events";
import { createServer, get } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { AddressRules, addressKind, type Resolver } from "./addresses.js";
import { HostList, parseHostEntry } from "./host-list.js";

const answering =
  (...addresses: string[]): Resolver =>
  async () =>
    addresses;
const noLookups: Resolver = () => Promise.reject(new Error("nothing should be looked up"));

test.each(
  Object.entries({
    public: "93.184.216.34 172.32.0.1 2606:4700::1111 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
    loopback: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1",
    private: "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fd00::1 ::ffff:10.0.0.1",
    "link-local": "169.254.1.1 fe80::1 fe80::1%lo ::ffff:169.254.1.1",
    reserved:
      "0.0.0.0 :: 224.0.0.1 255.255.255.255 168.63.129.16 ::93.184.216.34 2002:7f00:1:: 2001::1 ff02::1 nonsense",
  }),
)("knows %s addresses in every spelling", (kind, addresses) => {
  for (const address of addresses.split(" ")) expect([address, addressKind(address)]).toEqual([address, kind]);
});

test("refuses an address however its host is written, without a look-up", async () => {
  const rules = new AddressRules(["*"], noLookups);
  for (const host of ["127.0.0.1", "2130706433", "0x7f.1", "0177.0.0.1", "[::1]", "[::ffff:7f00:1]", "LOCALHOST."]) {
    await expect(rules.check(host, 80), host).rejects.toMatchObject({ name: "AddressRefused" });
  }
  await expect(rules.check("a@b", 80)).rejects.toMatchObject({ name: "InvalidHost" });
});

test("takes a private address only when that address is listed, at that port", async () => {
  const check = (listed: string[]) => new AddressRules(listed, answering("10.0.0.5")).check("npm.test", 443);
  for (const listed of [["npm.test"], ["*"], ["10.0.0.6"], ["10.0.0.5:80"], ["localhost"]]) {
    await expect(check(listed)).rejects.toThrow("npm.test resolves to a private address.");
  }
  for (const listed of [["10.0.0.5"], ["10.0.0.5:443"]]) expect((await check(listed)).host).toBe("npm.test");
  expect((await new AddressRules(["localhost:81"], noLookups).check("localhost", 81)).port).toBe(81);
});

test("keeps only the permitted addresses of a name, and says when it has none", async () => {
  const { lookup } = await new AddressRules([], answering("10.0.0.5", "93.184.216.34")).check("mixed.test", 80);
  const offered = await new Promise((done) => lookup("mixed.test", { all: true }, (_error, all) => done(all)));
  expect(offered).toEqual([{ address: "93.184.216.34", family: 4 }]);
  await expect(new AddressRules([], answering()).check("gone.test", 80)).rejects.toMatchObject({
    name: "HostNotFound",
  });
});

test("matches names, wildcards and ports, and rejects what is not a host", () => {
  const list = new HostList(["PyPI.org.", "*.example.test:443", "[::1]:80"]);
  const covered = (host: string, port: number) => list.covers(host, port);
  expect([covered("pypi.org", 8), covered("a.b.example.test", 443), covered("::1", 80)]).toEqual([true, true, true]);
  for (const host of ["example.test", "badexample.test", "x.pypi.org"]) expect(covered(host, 443)).toBe(false);
  expect(covered("a.example.test", 80)).toBe(false);
  for (const entry of [
    "",
    "https://a.test",
    "a.test/x",
    "a.test:0",
    "a.test:70000",
    "10.0.0.0/8",
    "a*.test",
    "*.1.2.3.4",
  ]) {
    expect(parseHostEntry(entry), entry).toBeUndefined();
  }
});

test("connects to the address that was checked, with no second look-up", async () => {
  const server = createServer((request, response) => response.end(request.headers.host));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  const answers = [["127.0.0.1"]];
  const rules = new AddressRules([`127.0.0.1:${port}`], async () => answers.shift() ?? []);
  const url = new URL(`http://hook.test:${port}/`);
  const [response] = await once(get(url, { ...(await rules.checkUrl(url)), agent: false }), "response");
  expect(await text(response)).toBe(url.host);
});
