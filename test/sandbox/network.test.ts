// Every name here resolves, through the injected resolver, to loopback, and every port is one that this file opened.
import { Client } from "@langchain/langgraph-sdk";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../src/app/config/schema.js";
import { createServer, type SandboxConfig, type TidemarkServer } from "../../src/index.js";
import { routeTarget } from "../../src/sandbox/network/routes.js";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";
import { agentsFor, HARNESSES, printed, TestModel } from "../support/harnesses.js";
import { startRegistry } from "../support/registry.js";
import { type RunId, Server, sharedStorage } from "../support/server.js";

const BOTH = HARNESSES.slice(0, 2);
const TOKEN = "made-up-registry-token";
const NPM = "npm install --no-audit --no-fund --no-update-notifier --silent";
/** Prints the status and the body of a request, with redirects followed. */
const GET = `get() { python3 -c '
import sys, urllib.request as u
try: r = u.urlopen(u.Request(sys.argv[1], method=(sys.argv + ["GET"])[2], headers={"Host": "forged.test"}))
except u.HTTPError as e: r = e
print(r.status, r.read().decode().strip()[:200], r.headers.get("x-seen", ""))' "$@" | sed 's/ *$//'; }`;
const TUNNEL = `tunnel() { python3 -c '
import sys, os, http.client as h
c = h.HTTPConnection(os.environ["HTTPS_PROXY"][7:]); c.set_tunnel(sys.argv[1]); body = os.urandom(60000)
try: c.request("POST", "/echo", body); print(c.getresponse().read() == body)
except OSError as e: print(e)' "$@"; }`;

type Registry = Awaited<ReturnType<typeof startRegistry>>;
let registry: Registry;
let unlisted: Registry;
const model = new TestModel();
let running: TidemarkServer;
const server = new Server({});
let databaseUrl: string;
const lookedUp: string[] = [];

beforeAll(async () => {
  [registry, unlisted] = await Promise.all([startRegistry(TOKEN), startRegistry()]);
  const shell = (sandbox: SandboxConfig) => ({ type: "command" as const, sandbox });
  const network = { allow: ["registry.test", "*.wild.test", `127.0.0.1:${registry.port}`] };
  const url = `http://127.0.0.1:${registry.port}/private`;
  const routes = {
    "my-registry": { url, tokenVariable: "REGISTRY_TOKEN", methods: ["GET" as const] },
    basic: { url, token: () => "pass", username: "ada" },
    keyed: { url, token: async () => "key-123", header: "X-Api-Key" },
    broken: { url, token: () => Promise.reject(new Error(`no ${TOKEN}`)) },
  };
  const agents = {
    closed: shell({ env: { GIVEN: "given" }, passEnv: ["PASSED", "UNSET"] }),
    open: shell({ network }),
    loopback: shell({ network: { allow: ["localhost", "127.0.0.1", "*.wild.test"] } }),
    routed: shell({ network: { routes } }),
    ...agentsFor(BOTH, { open: { sandbox: { network } } }),
    mcp: {
      type: "claude" as const,
      mcpServers: { tracker: { url: "http://127.0.0.1:27422/tracker" } },
      sandbox: { network: { routes: { tracker: { url: `${url}/mcp`, tokenVariable: "REGISTRY_TOKEN" } } } },
    },
  };
  const storage = await sharedStorage();
  databaseUrl = storage.databaseUrl;
  running = await createServer(
    { agents },
    {
      databaseUrl,
      checkpointStore: storage.storeUrl,
      dataDir: temporaryFolder(),
      port: 0,
      log: "silent",
      env: cleanEnvironment({ ...(await model.start()), REGISTRY_TOKEN: TOKEN, PASSED: "passed", OTHER: "other" }),
      resolver: async (name) => {
        lookedUp.push(name);
        return name.startsWith("gone.") ? [] : ["127.0.0.1"];
      },
    },
  );
  Object.assign(server, { url: running.url, client: new Client({ apiUrl: running.url, apiKey: null }) });
});

afterAll(async () => {
  await running?.close({ drain: false });
  await model.endpoint?.close();
  for (const each of [registry, unlisted]) each?.close();
});

async function run(agent: string, script: string) {
  const done = await server.turn(await server.thread(), agent, `set -e; ${GET}; ${TUNNEL}\n${script}`);
  expect(done.error).toBeNull();
  return { ...done, lines: String(done.reply).trimEnd().split("\n") };
}

async function denials(done: RunId) {
  const frames = await server.frames(done, ["custom"]);
  return frames.map(({ data }) => data).filter((data) => data?.type === "network_denied");
}

test("by default an agent has no proxy, and only the variables that are named", async () => {
  const { lines, ...done } = await run("closed", "env | grep -Ev '^(PATH|HOME|USER|LANG|PWD|SHLVL|_)=' | sort");
  expect(lines).toEqual(["GIVEN=given", "PASSED=passed"]);
  expect(JSON.stringify(await server.frames(done, ["custom"]))).toContain("passEnv: UNSET is not set");
});

describe("network.allow", () => {
  test("lets npm and pip install from a listed host", async () => {
    const base = `http://registry.test:${registry.port}`;
    const done = await run(
      "open",
      `${NPM} --registry ${base} greet; node -p 'require("greet")'
      python3 -m venv /tmp/v; /tmp/v/bin/pip install -q --disable-pip-version-check --trusted-host registry.test -i ${base}/simple greet
      /tmp/v/bin/python -c 'import greet; print(greet.TEXT)'`,
    );
    expect(done.lines).toEqual(["from npm", "from pip"]);
    expect(await denials(done)).toEqual([]);
  });

  test("carries tunnels, large bodies and listed loopback ports, and sends the checked name as Host", async () => {
    const { port } = registry;
    const echo = `const body = crypto.randomBytes(5e6);
      const to = { port: 27421, host: "127.0.0.1", method: "POST", path: "http://a.wild.test:${port}/echo" };
      const request = http.request(to, async (r) => console.log(Buffer.concat(await r.toArray()).equals(body)));
      request.write(body); request.end();`;
    const script = `tunnel a.b.wild.test:${port}; node -e '${echo}'; get http://127.0.0.1:${port}/x; get http://registry.test:${port}/x`;
    expect((await run("open", script)).lines).toEqual(["True", "true", "404", "404"]);
    expect(registry.requests.at(-1)?.headers.host).toBe(`registry.test:${port}`);
  });

  test("opens every port of the host for a loopback entry with none, but for the server's and its database's", async () => {
    const [port, databasePort] = [server.url, databaseUrl].map((url) => new URL(url).port);
    const own = [`localhost:${port}`, `127.0.0.1:${port}`, `a.wild.test:${port}`, `localhost:${databasePort}`];
    const tunnels = [`localhost:${registry.port}`, ...own].map((host) => `tunnel ${host}`).join("; ");
    const done = await run("loopback", `${tunnels}; get http://a.wild.test:${port}/metrics`);
    expect(done.lines).toEqual([
      "True",
      ...own.map(() => expect.stringContaining("403")),
      `403 a.wild.test, port ${port}, is the server's own API, which no sandbox may reach.`,
    ]);
    expect((await denials(done)).at(-1).message).toContain("the server's own database");
  });

  test("keeps a loopback entry with no port from another replica's API, as on a worker's machine", async () => {
    const options = { databaseUrl, dataDir: temporaryFolder(), port: 0, log: "silent", env: {} } as const;
    const other = await createServer({ company: {} }, { ...options, role: "api" });
    onTestFinished(() => other.close());
    const { lines } = await run("loopback", `get http://a.wild.test:${new URL(other.url).port}/ok`);
    expect(lines).toEqual([expect.stringMatching(/^403 .* is the port of another replica/)]);
  });

  test("refuses other hosts without looking them up, and unlisted addresses after, with one event for each", async () => {
    const { port } = unlisted;
    const done = await run(
      "open",
      `get http://other.test:${port}/; tunnel other.test:${port}; tunnel 2130706433:${port}
      get http://registry.test:${port}/; tunnel registry.test:${port}
      get 'http://registry.test:${registry.port}/moved?http://wild.test:${port}/' | cut -c-3
      get http://gone.wild.test:${port}/; get http://127.0.0.1:27421/ | cut -c-3`,
    );
    expect(done.lines).toEqual([
      `403 other.test, port ${port}, is not in sandbox.network.allow.`,
      ...Array(2).fill("Tunnel connection failed: 403 Forbidden"),
      "403 registry.test resolves to a loopback address. To reach it, list that address in sandbox.network.allow.",
      "Tunnel connection failed: 403 Forbidden",
      "403",
      "502 Cannot resolve gone.wild.test: it has no address.",
      "400",
    ]);
    expect(await denials(done)).toMatchObject([
      { host: "other.test", port, reason: "host" },
      { host: "127.0.0.1", reason: "host" },
      { host: "registry.test", reason: "address" },
      { host: "wild.test", reason: "host" },
    ]);
    expect(unlisted.requests).toEqual([]);
    expect(lookedUp).not.toContain("other.test");
  });

  test("refuses requests beyond its limit", async () => {
    const flood = `const body = "POST http://registry.test:${registry.port}/echo HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n";
      let answers = "";
      const socket = net.connect(27421, "127.0.0.1").on("data", (chunk) => (answers += chunk));
      socket.on("end", () => console.log(answers.match(/ 200 OK/g).length, /429.*128 requests/s.test(answers))).write(body.repeat(200));`;
    expect((await run("open", `node -e '${flood}'`)).lines).toEqual(["128 true"]);
  });

  test.each(BOTH)("serves the tools of $type, which itself still reaches the gateway", async ({ name, shell }) => {
    model.replies(
      shell(`${GET}; get http://registry.test:${registry.port}/x; get http://other.test:${registry.port}/`),
    );
    const done = await server.turn(await server.thread(), `${name}.open`, "Fetch.");
    expect(printed(String(done.values.messages?.at(-2)?.content))).toMatch(/^404\n403 other.test/);
    expect(await denials(done)).toMatchObject([{ host: "other.test" }]);
  });
});

describe("a route", () => {
  test("lets npm install from a private registry, with the token nowhere in the sandbox", async () => {
    const done = await run(
      "routed",
      `${NPM} --registry "$TIDEMARK_ROUTE_MY_REGISTRY/" --replace-registry-host always greet; node -p 'require("greet")'
      get "$TIDEMARK_ROUTE_MY_REGISTRY/refuse"
      grep -rs ${TOKEN.slice(0, -1)}[n] . ~ /proc/[0-9]*/environ || echo nowhere`,
    );
    expect(done.lines).toEqual(["from npm", "401 Refused Bearer [credential]", "nowhere"]);
  });

  test("lets Claude use an MCP server that wants a token", async () => {
    model.replies({ toolCalls: [{ name: "mcp__tracker__open_tickets", input: {} }] });
    const { values } = await server.turn(await server.thread(), "mcp", "How many?");
    expect(JSON.stringify(values.messages?.at(-2)?.content)).toContain("There are 7.");
  });

  test("holds to its methods and its folder, keeps its own redirects, and has other kinds of credential", async () => {
    const { lines } = await run(
      "routed",
      `R=$TIDEMARK_ROUTE_MY_REGISTRY; get $R/greet PUT; get $R/../greet; get http://127.0.0.1:27422/constructor
      python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).url)' "$R/moved?/private/greet"
      get $TIDEMARK_ROUTE_BROKEN; get $TIDEMARK_ROUTE_BASIC; get $TIDEMARK_ROUTE_KEYED/x | cut -c-3`,
    );
    expect(lines).toEqual([
      "405 The route my-registry takes only GET.",
      "400 This path leads out of the route my-registry.",
      "404 The routes are: my-registry, basic, keyed, broken.",
      "http://127.0.0.1:27422/my-registry/private/greet",
      "502 The route failed: its token function gave no credential.",
      "401 Refused Basic [credential]",
      "401",
    ]);
    const [basic, keyed] = registry.requests.slice(-2);
    expect([basic?.url, basic?.headers.authorization]).toEqual(["/private", `Basic ${btoa("ada:pass")}`]);
    expect(keyed?.headers["x-api-key"]).toBe("key-123");
  });

  test("has no path that leaves it", () => {
    const target = (path: string) => routeTarget(new URL("https://r.test/api/npm/"), path, "")?.href;
    expect(target("/@scope%2fname")).toBe("https://r.test/api/npm/@scope%2fname");
    expect(target("//elsewhere.test/x")).toBe("https://r.test/api/npm//elsewhere.test/x");
    for (const path of ["/../x", "/%2e%2E/x", "/a/..%2f..%2fx", "/..;/x", "/%252e%252e/x", "/a\\..\\..\\x"]) {
      expect(target(path), path).toBeUndefined();
    }
  });
});

test("wrong settings are refused with their path", async () => {
  const config = (sandbox: object) => ({ agents: { a: { type: "command" as const, sandbox } } });
  const routes = { r: { url: "https://r.test", tokenVariable: "R_TOKEN" } };
  for (const [sandbox, message] of [
    [{ network: { allow: ["https://pypi.org"] } }, "network.allow[0]: must be a host"],
    [{ network: { routes: { r: { url: "https://a:b@r.test", tokenVariable: "T" } } } }, "url: must have no user"],
    [{ network: { routes: { r: { url: "https://r.test" } } } }, "needs either tokenVariable or token"],
    [{ passEnv: ["ANTHROPIC_API_KEY"] }, "passEnv[0]: ANTHROPIC_API_KEY is a secret"],
    [{ passEnv: ["AWS_BEARER_TOKEN_BEDROCK"] }, "is a secret"],
    [{ passEnv: ["R_TOKEN"], network: { routes } }, "R_TOKEN is a secret"],
    [{ type: "bubblewrap", image: "node:24" }, "only Docker has images"],
    [{ type: "docker", toolchains: ["/usr"] }, "Docker mounts nothing"],
    [{ limits: { memoryBytes: 512 } }, "memoryBytes: must be at least"],
  ] as const) {
    expect(() => parseConfig(config(sandbox))).toThrow(message);
  }
  const { databaseUrl, storeUrl: checkpointStore } = await sharedStorage();
  const options = { databaseUrl, checkpointStore, dataDir: temporaryFolder(), env: cleanEnvironment(), port: 0 };
  await expect(createServer(config({ network: { routes } }), options)).rejects.toThrow("Set R_TOKEN for the server");
  const apiKey = "made-up-key-0123456789";
  await expect(createServer(config({ env: { KEY: apiKey } }), { ...options, apiKey })).rejects.toThrow(
    "holds a secret",
  );
});
