import { Hono } from "hono";
import { execution, paging, stepChoice } from "../../client/wire/workspaces.js";
import type { Locator, OpenWorkspace } from "../../engine/workspaces/workspaces.js";
import { TidemarkError } from "../../platform/errors.js";
import { decodePath } from "../../storage/snapshots/url-paths.js";
import type { Call, Environment, Services } from "../context.js";
import { toFailure } from "../errors.js";
import { check, readBody, readQuery } from "../requests.js";
import { slowJson } from "../streams/slow-json.js";

/** This much is read and verified before the status is sent. A fault after that can only break the connection. */
const LOOK_AHEAD_BYTES = 8 * 1024 * 1024;

/** Aborts when the response is over, however it ends. */
function whenOver({ env: { outgoing } }: Call): AbortSignal {
  const over = new AbortController();
  if (outgoing.destroyed) over.abort();
  outgoing.once("close", () => over.abort(new TidemarkError("ClientGone", "malformed", "The client has gone.")));
  return over.signal;
}

function afterwards(c: Call, cleanUp: () => void): void {
  const over = whenOver(c);
  if (over.aborted) cleanUp();
  else over.addEventListener("abort", cleanUp);
}

function inAddress(c: Call): Locator {
  const { thread = "", run = "", checkpoint } = c.req.param();
  if (checkpoint) return { threadId: thread, checkpointId: checkpoint };
  return { threadId: thread, runId: run, ...readQuery(c, stepChoice) };
}

/** Read from the address's own bytes, because a file's name need not be UTF-8. */
function pathParameter(c: Call, name: string): string | undefined {
  const pair = new URL(c.req.url).search
    .slice(1)
    .split("&")
    .find((part) => part.startsWith(`${name}=`));
  return pair && decodePath(pair.slice(name.length + 1));
}

function attachment(name: string, type: string): Record<string, string> {
  const encoded = encodeURIComponent(name.replace(/\p{Surrogate}/gu, "_")).replace(/['()*]/g, "_");
  return {
    "content-type": type,
    "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
    "x-content-type-options": "nosniff",
  };
}

export function workspaceRoutes(
  { workspaces, bundles, commands, permitCommand, log }: Services,
  locate: (c: Call) => Locator | Promise<Locator> = inAddress,
): Hono<Environment> {
  /** The workspace stays open until the response is over. */
  async function open(c: Call): Promise<OpenWorkspace> {
    const workspace = await workspaces.open(c.var.principal, await locate(c));
    afterwards(c, workspace.close);
    return workspace;
  }

  async function download(
    c: Call,
    bytes: AsyncIterable<Uint8Array>,
    headers: Record<string, string>,
  ): Promise<Response> {
    const source = bytes[Symbol.asyncIterator]();
    const { outgoing } = c.env;
    afterwards(c, () => void source.return?.().catch(() => {}));
    const ahead: Uint8Array[] = [];
    for (let size = 0; size < LOOK_AHEAD_BYTES; ) {
      const { done, value } = await source.next();
      if (done) return new Response(Buffer.concat(ahead), { headers });
      ahead.push(value);
      size += value.length;
    }
    const body = new ReadableStream<Uint8Array>({
      start: (controller) => controller.enqueue(Buffer.concat(ahead.splice(0))),
      pull: async (controller) => {
        try {
          const { done, value } = await source.next();
          if (done) controller.close();
          else controller.enqueue(value);
        } catch (error) {
          if (!outgoing.destroyed)
            log.warn({ path: c.req.path }, `A download broke off: ${toFailure(error, log).body.message}`);
          outgoing.destroy();
        }
      },
    });
    return new Response(body, { headers });
  }

  return new Hono<Environment>()
    .get("/", async (c) => c.json(await workspaces.describe(c.var.principal, await locate(c))))
    .get("/tree", async (c) => {
      const path = pathParameter(c, "path") ?? "";
      const page = { ...check(paging, c.req.query(), "query"), after: pathParameter(c, "after") };
      const { entries, next = null } = await (await open(c)).reader.list(path, page);
      return c.json({ path, entries, next });
    })
    .get("/file", async (c) => {
      const path = pathParameter(c, "path");
      if (!path) throw new TidemarkError("UnsafePath", "malformed", "Name a file with ?path=, relative to /workspace.");
      const { reader } = await open(c);
      return download(
        c,
        reader.read(path),
        attachment(path.slice(path.lastIndexOf("/") + 1), "application/octet-stream"),
      );
    })
    .get("/archive", async (c) => {
      const workspace = await open(c);
      await workspace.check();
      return download(c, workspace.reader.archive(), attachment(`${workspace.info.run_id}.tar.gz`, "application/gzip"));
    })
    .get("/patch", async (c) => {
      const workspace = await open(c);
      const patch = workspaces.patch(workspace, c.req.query("from"), whenOver(c));
      return download(c, patch, attachment(`${workspace.info.run_id}.patch`, "text/x-diff"));
    })
    .post("/exec", async (c) => {
      const { command } = await readBody(c, execution);
      const workspace = await open(c);
      await permitCommand(c.var.principal, workspace.info);
      return slowJson(c, log, () => commands.run(workspace, command, whenOver(c)));
    })
    .get("/bundle", async (c) => {
      const workspace = await open(c);
      const { repository, run_id } = workspace.info;
      if (!repository) throw new TidemarkError("RepositoryNotFound", "not-found", "This thread has no repository.");
      const bundle = bundles.create(workspace, repository, whenOver(c));
      return download(c, bundle, attachment(`${run_id}.bundle`, "application/octet-stream"));
    });
}
