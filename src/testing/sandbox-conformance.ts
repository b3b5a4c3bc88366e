import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { PATHS } from "../sandbox/guest/protocol.js";
import type { Mount, SandboxProvider } from "../sandbox/provider.js";
import { Sandbox } from "../sandbox/sandbox.js";
import { DEFAULT_LIMITS } from "../storage/snapshots/types.js";
import type { ConformanceCase } from "./store-conformance.js";

/** Starts sandboxes for one case, and cleans up after it. */
class Bench {
  readonly #packs = new Map<string, Uint8Array>();
  readonly #sandboxes: Sandbox[] = [];
  readonly #volumes = new Set<string>();

  constructor(readonly provider: SandboxProvider) {}

  async start(volume: string = randomUUID(), files: Mount[] = []): Promise<Sandbox> {
    const folder = { exclude: [], limits: DEFAULT_LIMITS };
    this.#volumes.add(volume);
    const sandbox = await Sandbox.start(this.provider, {
      volume,
      files,
      toolchains: [],
      folders: { workspace: folder, state: folder, home: folder },
      signal: new AbortController().signal,
      packs: {
        put: async (digest, bytes) => void this.#packs.set(digest, bytes),
        read: async (digest, offset, length) =>
          this.#packs.get(digest)?.subarray(offset, offset + length) ?? assert.fail(digest),
      },
    });
    this.#sandboxes.push(sandbox);
    return sandbox;
  }

  async close(): Promise<void> {
    for (const sandbox of this.#sandboxes) await sandbox.stop();
    for (const volume of this.#volumes) await this.provider.removeVolume(volume);
  }
}

/** Runs a script that must succeed, and returns what it printed. */
async function sh(sandbox: Sandbox, script: string): Promise<string> {
  const { stdio, exit } = sandbox.spawn({
    command: "sh",
    args: ["-ec", script],
    cwd: PATHS.workspace,
    env: {},
    batch: true,
  });
  const output = await text(stdio.end());
  const { code, stderr } = await exit;
  assert.equal(code, 0, `${script} failed: ${stderr}`);
  return output.trim();
}

async function withHostFile(work: (path: string) => Promise<void>): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-conformance-"));
  await writeFile(join(folder, "file"), "from the host");
  await work(join(folder, "file")).finally(() => rm(folder, { recursive: true }));
}

const CASES: Record<string, (bench: Bench) => Promise<void>> = {
  "runs as a user that is not root and has no capabilities": async (bench) => {
    const sandbox = await bench.start();
    assert.notEqual(await sh(sandbox, "id -u"), "0");
    assert.match(await sh(sandbox, "grep CapEff /proc/self/status"), /\s0+$/);
    assert.match(await sh(sandbox, "grep NoNewPrivs /proc/self/status"), /\s1$/);
  },
  "has no network interface but loopback": async (bench) => {
    const script = "node -p 'Object.keys(os.networkInterfaces()).join()'";
    assert.equal(await sh(await bench.start(), script), "lo");
  },
  "has none of the server's environment": async (bench) => {
    const secret = randomUUID();
    process.env.TIDEMARK_CONFORMANCE_SECRET = secret;
    const sandbox = await bench.start().finally(() => delete process.env.TIDEMARK_CONFORMANCE_SECRET);
    const environments = await sh(sandbox, "env; cat /proc/[0-9]*/environ 2>/dev/null || true");
    assert.match(environments, /HOME=/);
    assert.ok(!environments.includes(secret));
  },
  "sees only the host's files that it is given, and cannot change them": (bench) =>
    withHostFile(async (source) => {
      const sandbox = await bench.start(undefined, [{ source, target: "/opt/given" }]);
      assert.equal(await sh(sandbox, "cat /opt/given"), "from the host");
      assert.equal(await sh(sandbox, `test -e '${source}' || echo hidden`), "hidden");
      const script = 'for p in /opt/given /usr/new /etc/new /new; do if touch $p 2>/dev/null; then echo "$p"; fi; done';
      assert.equal(await sh(sandbox, script), "");
    }),
  "keeps a volume between sandboxes, and nothing else": async (bench) => {
    const volume = randomUUID();
    const first = await bench.start(volume);
    await sh(first, `for d in /workspace /state ${PATHS.cache} /tmp; do echo kept > $d/mark; done`);
    await first.stop();
    const script = `for d in /workspace /state ${PATHS.cache} /tmp; do cat $d/mark 2>/dev/null || echo gone; done`;
    assert.equal(await sh(await bench.start(volume), script), "kept\nkept\nkept\ngone");
    assert.equal(await sh(await bench.start(), "ls -A"), "");
  },
  "brings a home folder back on its own volume, and shows it on no other": async (bench) => {
    const volume = randomUUID();
    const first = await bench.start(volume);
    await sh(first, "echo kept > ~/mark");
    const { home } = await first.capture(undefined, true);
    await first.saveCaches();
    await first.stop();
    const second = await bench.start(volume);
    await second.restoreHome(home);
    assert.equal(await sh(second, "cat ~/mark"), "kept");
    assert.equal(await sh(await bench.start(), "test -e ~/mark || echo gone"), "gone");
  },
  "removes a volume, whatever its modes and links": (bench) =>
    withHostFile(async (source) => {
      const volume = randomUUID();
      const sandbox = await bench.start(volume);
      await sh(sandbox, `mkdir -p a/b; touch a/b/c; chmod 0 a/b; chmod 555 a; ln -s '${join(source, "..")}' link`);
      await sandbox.stop();
      assert.ok((await bench.provider.listVolumes()).includes(volume));
      await bench.provider.removeVolume(volume);
      assert.ok(!(await bench.provider.listVolumes()).includes(volume));
      await writeFile(source, "still there", { flag: "r+" });
    }),
  "reaches a service of the host through its loopback": async (bench) => {
    const sandbox = await bench.start();
    const port = 7007;
    await sandbox.listen(port, (connection) => connection.pipe(connection));
    const script = `node -e 'net.connect(${port}, "127.0.0.1").end("hello").pipe(process.stdout)'`;
    assert.equal(await sh(sandbox, script), "hello");
  },
  "captures one moment of a workspace that is being written, and restores it elsewhere": async (bench) => {
    const sandbox = await bench.start();
    // Unless the writer is frozen, z moves on while the files between it and a are read.
    const writer = 'for (let i = 0; ; i++) for (const f of ["a", "z"]) fs.appendFileSync(f, ".")';
    await sh(
      sandbox,
      `head -c 20000000 /dev/urandom > m; setsid node -e '${writer}' >/dev/null 2>&1 & until test -s z; do sleep 0.01; done`,
    );
    const snapshots = await sandbox.capture(undefined, false);
    await sh(sandbox, 'n=$(wc -c < z); until test "$(wc -c < z)" != "$n"; do sleep 0.01; done');
    const other = await bench.start();
    await other.restore(snapshots);
    assert.match(await sh(other, "echo $(($(wc -c < a) - $(wc -c < z)))"), /^[01]$/);
    assert.equal(await sh(other, "cksum m"), await sh(sandbox, "cksum m"));
  },
  "ends every process when it is stopped": async (bench) => {
    const volume = randomUUID();
    const sandbox = await bench.start(volume);
    const writer = "while :; do echo . >> log; sleep 0.01; done";
    await sh(sandbox, `setsid sh -c '${writer}' >/dev/null 2>&1 & until test -s log; do sleep 0.01; done`);
    await sandbox.stop();
    const [before, after] = (await sh(await bench.start(volume), "wc -c < log; sleep 0.2; wc -c < log")).split("\n");
    assert.equal(after, before);
  },
};

/** What every sandbox provider must do, as cases for any test runner. The sandbox needs `sh`, `node` and `setsid`. */
export function sandboxConformance(
  createProvider: () => SandboxProvider | Promise<SandboxProvider>,
): ConformanceCase[] {
  return Object.entries(CASES).map(([name, check]) => ({
    name,
    run: async () => {
      const bench = new Bench(await createProvider());
      await bench.provider.check();
      await check(bench).finally(() => bench.close());
    },
  }));
}
