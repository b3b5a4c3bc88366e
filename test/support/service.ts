import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chownSync } from "node:fs";
import { createServer } from "node:net";
import { cleanEnvironment } from "./environment.js";
import { temporaryFolder } from "./folders.js";

export interface ServiceOptions {
  command: string;
  args(port: number): string[];
  home: ServiceHome;
  env?: Record<string, string>;
  /** What the server prints once it has bound its port. */
  ready: RegExp;
  /** Waits for whatever else must hold before the server is used. */
  settle?(port: number): Promise<void>;
  /** Ends it in good order, without waiting for its clients. */
  stopSignal: NodeJS.Signals;
  /** Ends it and its children at once. */
  crashSignal: NodeJS.Signals;
}

/** A server on 127.0.0.1 that keeps its port and its data across restarts. It never outlives this process. */
export interface Service {
  readonly port: number;
  pid(): number | undefined;
  stop(): Promise<void>;
  /** Ends it without a clean shutdown. */
  crash(): Promise<void>;
  /** Starts it again, stopping it first if it is running. */
  restart(): Promise<void>;
}

/** A server's folder, and whom it runs as. */
export interface ServiceHome {
  cwd: string;
  uid?: number;
  gid?: number;
}

const START_TIMEOUT_MS = 60_000;

/** A home for a server that refuses to run as root. */
export function unprivilegedHome(): ServiceHome {
  const cwd = temporaryFolder();
  if (process.getuid?.() !== 0) return { cwd };
  const idOfNobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  const home = { cwd, uid: idOfNobody("-u"), gid: idOfNobody("-g") };
  chownSync(cwd, home.uid, home.gid);
  return home;
}

const PORTS_PER_WORKER = 2000;
/** Each of Vitest's workers has its own ports, below those that the kernel gives to whoever asks for any. */
const FIRST_PORT = 11_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 10) * PORTS_PER_WORKER;
let portsTried = randomInt(PORTS_PER_WORKER);

/** A port that nothing else in this test run takes, even while its server is down. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = FIRST_PORT + (portsTried++ % PORTS_PER_WORKER);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    }
  }
}

export async function startService(options: ServiceOptions): Promise<Service> {
  let { child, port } = await launchOnFreePort(options);
  async function end(signal: NodeJS.Signals): Promise<void> {
    if (child.exitCode !== null || child.signalCode !== null) return;
    const exited = once(child, "exit");
    child.kill(signal);
    await exited;
  }
  return {
    port,
    pid: () => child.pid,
    stop: () => end(options.stopSignal),
    crash: () => end(options.crashSignal),
    async restart() {
      await end(options.stopSignal);
      child = await launch(options, port);
    },
  };
}

async function launchOnFreePort(options: ServiceOptions): Promise<{ child: ChildProcess; port: number }> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    try {
      return { child: await launch(options, port), port };
    } catch (error) {
      // Another process can take the port before the server binds it.
      if (attempt === 3 || !/already in use/i.test(String(error))) throw error;
    }
  }
}

async function launch(options: ServiceOptions, port: number): Promise<ChildProcess> {
  const { command, home, crashSignal } = options;
  const env = cleanEnvironment({ ...options.env, HOME: home.cwd, LC_ALL: "C" });
  const child = spawn(command, options.args(port), { ...home, env, stdio: ["ignore", "pipe", "pipe"] });
  await once(child, "spawn");
  endWithThisProcess(child, crashSignal);

  let log = "";
  let timer: NodeJS.Timeout | undefined;
  try {
    await new Promise<void>((resolve, reject) => {
      const fail = (what: string) => reject(new Error(`${command} ${what}. It printed:\n${log}`));
      timer = setTimeout(() => fail("did not start in time"), START_TIMEOUT_MS);
      child.once("close", () => fail("ended while starting"));
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (chunk: Buffer) => {
          log = (log + chunk.toString()).slice(-20_000);
          if (options.ready.test(log)) resolve();
        });
      }
    });
    await options.settle?.(port);
    return child;
  } catch (error) {
    child.kill(crashSignal);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** The watcher's input closes however this process dies. A line tells it that the server has already gone. */
function endWithThisProcess(child: ChildProcess, signal: NodeJS.Signals): void {
  const script = 'read -r gone || kill -s "$1" "$2"';
  const watcher = spawn("sh", ["-c", script, "sh", signal.slice("SIG".length), String(child.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.stdin.on("error", () => {});
  child.once("exit", () => watcher.stdin.end("\n"));
}
