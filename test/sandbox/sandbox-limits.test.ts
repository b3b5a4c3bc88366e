// Each script here does a small, fixed amount, so it is harmless where a limit fails.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { folderWith } from "../support/folder-state.js";
import { diskFolder, temporaryFolder } from "../support/folders.js";
import { agentsFor, HARNESSES, TestModel } from "../support/harnesses.js";
import { PRESSURE, SMALL_LIMITS } from "../support/limits.js";
import { Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";

const MIB = 1024 ** 2;
const BOTH = HARNESSES.slice(0, 2);
const isRoot = process.getuid?.() === 0;
const hasGroups = isRoot && existsSync("/sys/fs/cgroup/pids/cgroup.procs");
const HIDE_GROUPS = 'mount -t tmpfs -o ro,size=4k tmpfs /sys/fs/cgroup && exec "$@"';
const WITHOUT_GROUPS = isRoot ? ["unshare", "--mount", "sh", "-c", HIDE_GROUPS, "sh"] : [];
const { cpus: _cpus, ...COUNTED } = SMALL_LIMITS;
const shell = (sandbox: object) => ({ type: "command", sandbox });
const write = (path: string, mebibytes: number) => `head -c ${mebibytes}M /dev/zero > ${path}`;

const model = new TestModel();
let env: Record<string, string>;
beforeAll(async () => {
  env = await model.start();
});
afterAll(() => model.endpoint.close());

describe("on this host", () => {
  const agents = {
    plain: shell({}),
    small: shell({ limits: hasGroups ? SMALL_LIMITS : COUNTED }),
    disk: shell({ limits: { diskBytes: 4 * MIB }, exclude: ["build"] }),
    prepared: shell({ limits: { diskBytes: 4 * MIB }, setup: `${write("big", 6)}; sleep 600` }),
    ...agentsFor(BOTH, { disk: { sandbox: { limits: { diskBytes: 16 * MIB } } } }),
  };
  let server: Server;
  beforeAll(async () => {
    server = await Server.on("postgres", { agents }, { env });
  });
  const run = async (agent: string, script: string, thread?: string) =>
    server.turn(thread ?? (await server.thread()), agent, script);

  test("a sandbox has limits by default, and doctor gives them", async () => {
    const { stdout } = await tidemark(["doctor", "--config", writeConfig({ agents: { plain: agents.plain } })]);
    expect(stdout).toMatch(/Limits: 4 GiB of memory, (2 of the cores, )?2048 processes, 10 GiB of disk\./);
    expect((await run("plain", PRESSURE.processes)).values).not.toHaveProperty("notices");
    expect((await run("plain", "touch /dev/x 2>/dev/null || echo refused; touch /dev/shm/x")).reply).toBe("refused\n");
  });

  test("an agent is held to its limits, and is told of each that it reached", async () => {
    const names = Object.keys(agents.small.sandbox.limits) as (keyof typeof PRESSURE)[];
    const { reply, values } = await run("small", names.map((name) => PRESSURE[name]).join("; "));
    expect(reply).toBe("held\n".repeat(names.length));
    expect(values.notices.join()).toContain("limit of 64 processes");
    if (hasGroups) expect(values.notices.join()).toContain("memory limit of 512 MiB");
  });

  test("a turn that leaves no room for another process keeps its files, and its error names the limit", async () => {
    const done = await run("small", "echo work > f; for i in $(seq 100); do setsid sleep 60 >/dev/null 2>&1 & done");
    expect(done.error.message).toContain("sandbox.limits.processes");
    expect(await server.file(done, "f", "&partial=true")).toBe("work\n");
  });

  test("a turn that goes over the disk limit is stopped with its files, and the next can delete them", async () => {
    const parts = ["big", "~/big", "/state/big", "/var/cache/tidemark/big", "/tmp/big"].map((path) => write(path, 1));
    const first = await run("disk", `echo work > f; ${parts.join("; ")}; sleep 600`);
    expect(first).toMatchObject({ attempt: 1, error: { error: "DiskLimitReached" } });
    expect(first.error.message).toContain("disk limit of 4 MiB");
    expect((await run("disk", "cat f; rm big ~/big", first.thread_id)).values).toMatchObject({
      messages: expect.arrayContaining([expect.objectContaining({ content: "work\n" })]),
    });
  });

  test("a copy that begins over the disk limit may shrink and not grow, however many files it has", async () => {
    const { thread_id, error } = await run("disk", `touch $(seq 300); ${write("big", 8)}; sleep 600`);
    expect(error.error).toBe("DiskLimitReached");
    const cold = { config: { configurable: { cold: true } } };
    for (const options of [{}, cold]) {
      const { status, values } = await server.turn(thread_id, "disk", "sleep 0.3", options);
      expect([status, values.notices]).toEqual(["success", [expect.stringContaining("sandbox.limits.diskBytes")]]);
    }
    const grown = await run("disk", `mkdir build; ${write("build/more", 3)}; sleep 600`, thread_id);
    expect(grown.error.error).toBe("DiskLimitReached");
    const cleared = await run("disk", "sleep 0.3; rm -r big build", thread_id);
    expect([cleared.status, cleared.values.notices]).toEqual(["success", undefined]);
  });

  test("holes and hard links take no disk, and files at any depth do", async () => {
    const links = `${write("one", 1)}; for i in $(seq 8); do ln one link$i; done`;
    const light = await run("disk", `mkdir build; truncate -s 1T build/sparse; ${links}`);
    expect([light.status, light.values.notices]).toEqual(["success", undefined]);
    const descend = 'for (let i = 0; i < 30; i++) { fs.mkdirSync("d".repeat(200)); process.chdir("d".repeat(200)) }';
    const deep = `mkdir build; cd build; node -e '${descend}; fs.writeFileSync("f", Buffer.alloc(6e6))'; sleep 600`;
    expect((await run("disk", deep)).error.error).toBe("DiskLimitReached");
  });

  test("a setup that goes over the disk limit names it", async () => {
    expect((await run("prepared", "true")).error.message).toMatch(/sandbox.setup was ended.*limits.diskBytes/s);
  });

  test.each(BOTH)("$type is stopped at the disk limit, once, and hears why", async ({ name, shell }) => {
    model.replies(shell(`${write("big", 20)}; sleep 600`));
    const first = await run(`${name}.disk`, "Fill it.");
    expect(first).toMatchObject({ attempt: 1, error: { error: "DiskLimitReached" } });
    model.replies(shell("rm big"));
    const second = await run(`${name}.disk`, "Clear up.", first.thread_id);
    expect([second.reply, second.values.notices]).toEqual(["Done.", undefined]);
    expect(model.lastText).toContain("disk limit of 16 MiB");
  });

  test("an agent is not root on the host, even in a working copy that is root's", async () => {
    const { thread_id } = await run("disk", "mkdir build; echo one > build/only-here");
    await server.end();
    const copies = join(server.dataDir, "work/copies");
    const found = readdirSync(copies).map((volume) => join(copies, volume, "workspace/build/only-here"));
    const [file = ""] = found.filter((path) => existsSync(path));
    expect(lstatSync(file).uid).not.toBe(0);
    if (isRoot) execFileSync("chown", ["-hR", "0:0", join(file, "../../..")]);
    await server.start();
    const script =
      "echo two >> build/only-here; cat build/only-here; id; grep -c '^Cap.*[1-9a-f]0*$' /proc/self/status";
    const { reply } = await run("disk", `${script}; test -w /proc/sys/kernel/core_pattern || echo no`, thread_id);
    expect(reply).toMatch(/^one\ntwo\nuid=1000\(agent\) gid=1000\(agent\) .*\n0\nno\n$/);
    expect(lstatSync(file).uid).not.toBe(0);
  });
});

describe("with no control groups", () => {
  const options = () => ({ env, wrapper: WITHOUT_GROUPS });
  let server: Server;
  beforeAll(async () => {
    const agents = {
      plain: shell({}),
      small: shell({ limits: COUNTED }),
      ...agentsFor(BOTH, { plain: {}, least: { sandbox: { limits: { memoryBytes: COUNTED.memoryBytes } } } }),
    };
    server = await Server.on("postgres", { agents }, options());
  });
  const run = async (agent: string, script: string) => server.turn(await server.thread(), agent, script);

  test("the defaults are resource limits that an agent cannot raise", async () => {
    const { reply } = await run("plain", "bash -c 'ulimit -Hu; ulimit -Hd; ulimit -u 3000 2>/dev/null || echo no'");
    expect(reply).toBe(`2048\n${4 * 1024 ** 2}\nno\n`);
  });

  test.each(BOTH)("$type and Node run", async ({ name, shell }) => {
    model.replies(shell("node -p 6*7 > made"));
    for (const variant of ["plain", "least"]) {
      const done = await run(`${name}.${variant}`, "Write the file.");
      expect([done.reply, await server.file(done, "made")]).toEqual(["Done.", "42\n"]);
    }
  });

  test("an error from a limit names it, and memory counts for all processes together", async () => {
    const hold = "node -e 'kept = Buffer.alloc(280e6, 1); setTimeout(() => {}, 600e3)'";
    for (const [script, limit] of [
      ["for i in $(seq 100); do setsid sleep 60 >/dev/null 2>&1 & done", "processes"],
      ["node -e 'Buffer.alloc(3e9)'", "memoryBytes"],
      [`exec bash -c "${hold} & ${hold} & wait -n"`, "memoryBytes"],
    ]) {
      const done = await run("small", `echo work > f; ${script}`);
      expect(done.error.message).toContain(`sandbox.limits.${limit}`);
      expect(await server.file(done, "f", "&partial=true")).toBe("work\n");
    }
  });

  test("a limit that cannot be applied stops the server, and fails doctor", async () => {
    const config = ["--config", writeConfig({ agents: { slow: shell({ limits: SMALL_LIMITS }) } })];
    const data = ["--data-dir", temporaryFolder(), ...(await sharedStorage()).args];
    const [served, doctor] = await Promise.all([
      tidemark(["serve", ...config, ...data, "--port", "0"], options()),
      tidemark(["doctor", ...config], options()),
    ]);
    const why = "Cannot apply sandbox.limits.cpus: this host does not let the server make a control group";
    expect(served).toMatchObject({ code: 2, stderr: expect.stringContaining(`agents.slow: ${why}`) });
    expect(doctor.stdout).toContain(why);
    expect(doctor.code).not.toBe(0);
  });
});

test("the defaults do without a control group that the host offers and then refuses", async () => {
  // It has room for these two entries and for no group.
  const full = `mount -t tmpfs -o nr_inodes=3 tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/pids &&
    touch /sys/fs/cgroup/pids/cgroup.procs && exec "$@"`;
  const wrapper = isRoot ? ["unshare", "--mount", "sh", "-c", full, "sh"] : [];
  const server = await Server.on("postgres", { agents: { plain: shell({}) } }, { wrapper });
  const { reply, error } = await server.turn(await server.thread(), "plain", "bash -c 'ulimit -Hu'");
  expect([error, reply]).toEqual([null, "2048\n"]);
  await server.end();
});

test("a toolchain whose programs only root may run is refused under root, with what to do", async () => {
  const tools = folderWith({ "bin/tool": "" }, diskFolder());
  chmodSync(join(tools, "bin"), 0o700);
  const config = writeConfig({ agents: { a: shell({ toolchains: [tools] }) } });
  const { stdout } = await tidemark(["doctor", "--config", config]);
  expect(stdout).toContain(isRoot ? `chmod -R o+rX ${tools}` : "bubblewrap starts");
});
