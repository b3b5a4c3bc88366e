import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { cleanEnvironment } from "./environment.js";
import { temporaryFolder } from "./folders.js";

const who = {
  GIT_AUTHOR_NAME: "a",
  GIT_AUTHOR_EMAIL: "a@example.test",
  GIT_COMMITTER_NAME: "a",
  GIT_COMMITTER_EMAIL: "a@example.test",
};

/** Runs a script in a folder of the test's own. */
export function sh(cwd: string, script: string, input?: Uint8Array | string): string {
  return execFileSync("sh", ["-ec", script], {
    cwd,
    input,
    env: cleanEnvironment(who),
    encoding: "utf8",
    stdio: "pipe",
  }).trim();
}

/** A repository on the branch `trunk`, whose first commit holds what the script makes. */
export function repositoryWith(script: string, path = join(temporaryFolder(), "upstream")) {
  const commit = (change: string) => sh(path, `${change}\ngit add -A; git commit -qm change; git rev-parse HEAD`);
  sh("/", `git init -q -b trunk '${path}'`);
  return { path, url: pathToFileURL(path).href, commit, first: commit(script) };
}

/** Serves the repositories in a folder through `git http-backend`. With `token` set, it asks for that password. */
export async function startGitServer() {
  const host = {
    root: temporaryFolder(),
    url: "",
    token: "",
    redirect: "",
    passwords: [] as string[],
    bytesSent: 0,
    close: () => {},
  };
  const server = createServer(async (request, response) => {
    const basic = request.headers.authorization?.replace("Basic ", "") ?? "";
    const password = Buffer.from(basic, "base64").toString().split(":")[1];
    if (password) host.passwords.push(password);
    if (host.redirect) return response.writeHead(301, { location: host.redirect + request.url }).end();
    if (host.token && password !== host.token)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    const [PATH_INFO, QUERY_STRING] = String(request.url).split("?");
    const {
      "content-type": CONTENT_TYPE,
      "git-protocol": GIT_PROTOCOL,
      "content-encoding": HTTP_CONTENT_ENCODING,
    } = request.headers as Record<string, string | undefined>;
    const cgi = {
      PATH_INFO,
      QUERY_STRING,
      CONTENT_TYPE,
      GIT_PROTOCOL,
      HTTP_CONTENT_ENCODING,
      REQUEST_METHOD: request.method,
    };
    const backend = spawn("git", ["http-backend"], {
      env: cleanEnvironment({ ...cgi, GIT_PROJECT_ROOT: host.root, GIT_HTTP_EXPORT_ALL: "1" }),
    });
    request.pipe(backend.stdin.on("error", () => {}));
    const output = await buffer(backend.stdout);
    const split = output.indexOf("\r\n\r\n");
    const lines = output.toString("latin1", 0, split).split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
    host.bytesSent += output.length;
    response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(split + 4));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(host, {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => void server.close(),
  });
}
