import { execFile, spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { mkdir, readdir, rmdir } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { Duplex, type Writable } from "node:stream";
import { promisify } from "node:util";
import { ConfigurationError, codeOf, messageOf } from "../errors.js";
import { PATHS } from "../guest/protocol.js";
import { hostView, systemFolders } from "./host-view.js";
import type { GuestProcess, SandboxProvider, SandboxSpec } from "./provider.js";

const run = promisify(execFile);

const ISOLATION = "--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --die-with-parent --new-session"
  .concat(" --hostname sandbox")
  .split(" ");

const GENERATED_FILES = Object.entries({
  "/etc/passwd": `agent:x:1000:1000:agent:${PATHS.home}:/bin/bash\nnobody:x:65534:65534:nobody:/:/bin/false\n`,
  "/etc/group": "agent:x:1000:\nnogroup:x:65534:\n",
  "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
});

const VOLUME_FOLDERS = ["workspace", "state", "cache"] as const;

/** /tmp and the home folder are kept in memory, and each may hold this much. */
const SCRATCH_BYTES = 2 * 1024 ** 3;

function findProgram(searchPath: string): string | undefined {
  return searchPath
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, "bwrap"))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

export interface BubblewrapOptions {
  /** Where the volumes are kept. */
  directory: string;
  /** Host folders that no sandbox may see, even when they lie inside a system or toolchain folder. */
  hidden?: readonly string[];
  /** Where to look for `bwrap`. The default is this process's PATH. */
  searchPath?: string;
}

/** Sandboxes made of Linux namespaces by bubblewrap. Needs no daemon and no privilege. */
export class BubblewrapSandbox implements SandboxProvider {
  #found: Promise<{ program: string; sizesTmpfs: boolean }> | undefined;

  constructor(private readonly options: BubblewrapOptions) {}

  async check(): Promise<void> {
    await this.#bwrap();
  }

  async start({ volume, files, toolchains }: SandboxSpec): Promise<GuestProcess> {
    const { program, sizesTmpfs } = await this.#bwrap();
    const root = this.#volumePath(volume);
    await mkdir(root, { recursive: true, mode: 0o700 });
    await Promise.all(VOLUME_FOLDERS.map((name) => mkdir(join(root, name), { recursive: true })));
    const view = hostView(toolchains, [this.options.directory, ...(this.options.hidden ?? [])]);
    const size = sizesTmpfs ? ["--size", String(SCRATCH_BYTES)] : [];
    const args = [
      ...ISOLATION,
      ...["--proc", "/proc", "--dev", "/dev", ...size, "--tmpfs", "/tmp", ...size, "--tmpfs", PATHS.home],
      ...view.args,
      ...GENERATED_FILES.flatMap(([path], index) => ["--ro-bind-data", String(index + 4), path]),
      ...files.flatMap(({ source, target }) => ["--ro-bind", source, target]),
      ...VOLUME_FOLDERS.flatMap((name) => ["--bind", join(root, name), PATHS[name]]),
      ...["--remount-ro", "/", "--chdir", "/"],
    ];
    // The arguments go through a descriptor, because a sandbox can read its first process's command line.
    const inputs = [`${args.join("\0")}\0`, ...GENERATED_FILES.map(([, text]) => text)];
    const child = spawn(program, ["--args", "3", "--", process.execPath, PATHS.guest], {
      env: { PATH: view.path },
      stdio: ["pipe", "pipe", "pipe", ...inputs.map(() => "pipe" as const)],
      // Ctrl-C at the server's terminal must start a drain, not end the sandboxes.
      detached: true,
    });
    for (const [index, text] of inputs.entries()) {
      (child.stdio[index + 3] as Duplex)
        .on("error", () => {})
        .end(text)
        .resume();
    }
    let stderr = "";
    child.stderr?.on("data", (chunk) => {
      stderr = (stderr + chunk).slice(-2000);
    });
    // The sandbox's first process holds these pipes, and the kernel ends all the others when it goes.
    const ended = new Promise<string>((done) => {
      child.on("error", (error) => done(messageOf(error)));
      child.on("close", (code, signal) => done(stderr.trim() || `it exited with ${signal ?? `code ${code}`}`));
    });
    const stream = Duplex.from({ readable: child.stdout, writable: child.stdin as Writable });
    const kill = (): void => {
      child.kill("SIGKILL");
      child.stdin?.destroy();
    };
    return { stream, path: view.path, ended, kill };
  }

  async listVolumes(): Promise<string[]> {
    return readdir(this.options.directory).catch((error) => (codeOf(error) === "ENOENT" ? [] : Promise.reject(error)));
  }

  /** The agent wrote these files, so they are removed from inside a sandbox too. */
  async removeVolume(volume: string): Promise<void> {
    const { program } = await this.#bwrap();
    const root = this.#volumePath(volume);
    await mkdir(root, { recursive: true, mode: 0o700 });
    const script = "rm -rf /volume/* 2>/dev/null || { chmod -R u+rwx /volume && rm -rf /volume/*; }";
    const args = [...ISOLATION, ...systemFolders(), "--dev", "/dev", "--bind", root, "/volume", "sh", "-c", script];
    await run(program, args, { env: { PATH: "/usr/bin:/bin" } });
    await rmdir(root);
  }

  #volumePath(volume: string): string {
    if (!/^[\w-]+$/.test(volume)) throw new Error(`${JSON.stringify(volume)} is not a volume name.`);
    return resolve(this.options.directory, volume);
  }

  #bwrap(): Promise<{ program: string; sizesTmpfs: boolean }> {
    this.#found ??= this.#probe();
    return this.#found;
  }

  async #probe(): Promise<{ program: string; sizesTmpfs: boolean }> {
    const refuse = (why: string): ConfigurationError =>
      new ConfigurationError(`Coding agents run only in a sandbox, and none works here. ${why}`);
    if (process.platform !== "linux") throw refuse("It needs Linux: run Tidemark in a Linux virtual machine.");
    const program = findProgram(this.options.searchPath ?? process.env.PATH ?? "");
    if (!program) {
      throw refuse(
        "Install bubblewrap, so that bwrap is on the PATH: apt-get install bubblewrap, or dnf install bubblewrap.",
      );
    }
    const options = { env: { PATH: "/usr/bin:/bin" }, timeout: 30_000 };
    try {
      await run(program, [...ISOLATION, ...systemFolders(), "--proc", "/proc", "true"], options);
    } catch (error) {
      throw refuse(
        `${program} said: ${(error as { stderr?: string }).stderr?.trim() || "nothing"}\n` +
          "It needs unprivileged user namespaces. On Ubuntu 24.04 and later, allow them with: " +
          "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0. In a container, see docs/sandboxes.md.",
      );
    }
    return { program, sizesTmpfs: (await run(program, ["--help"], options)).stdout.includes("--size") };
  }
}
