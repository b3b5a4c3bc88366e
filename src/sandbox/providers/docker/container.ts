import type { Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import type Docker from "dockerode";
import { retry } from "../../../platform/lifecycle/retry.js";
import { OUT_OF_MEMORY } from "../layout.js";
import { ANSWER_MS, answer, engineMessage, statusOf, unlessMissing } from "./engine.js";

export interface Ending {
  /** `undefined` when the engine could not say. */
  code: number | undefined;
  cause: string;
}

interface RunningContainer {
  /** Its standard input and output. */
  stream: Duplex;
  /** Never rejects. */
  ended: Promise<Ending>;
}

/** The client's own `attach` sends its options as a body too, which can end up on the container's standard input. */
function attach({ id, modem }: Docker.Container): Promise<Socket> {
  const options = { stream: true, stdin: true, stdout: true, stderr: true };
  const call = { path: `/containers/${id}/attach?`, method: "POST", options, file: Buffer.alloc(0) };
  return new Promise((resolve, reject) => {
    modem.dial({ ...call, isStream: true, hijack: true, statusCodes: {} }, (error: Error | null, socket: unknown) =>
      error ? reject(error) : resolve(socket as Socket),
    );
  });
}

/** What every container of ours has. Its input closes when the server dies, and its output is never logged. */
export function createContainer(docker: Docker, options: Docker.ContainerCreateOptions): Promise<Docker.Container> {
  return docker.createContainer({
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    Healthcheck: { Test: ["NONE"] },
    WorkingDir: "/",
    ...options,
    HostConfig: { NetworkMode: "none", LogConfig: { Type: "none", Config: {} }, ...options.HostConfig },
  });
}

export async function runContainer(container: Docker.Container): Promise<RunningContainer> {
  const socket = await attach(container);
  const stdout = new PassThrough();
  let stderr = "";
  const errors = new PassThrough().on("data", (chunk) => {
    stderr = (stderr + chunk).slice(-2000);
  });
  const detached = new Promise((done) => socket.on("error", () => {}).on("close", done));
  container.modem.demuxStream(socket, stdout, errors);
  await container.start().catch((error) => {
    socket.destroy();
    throw error;
  });
  const end = async (): Promise<Ending> => {
    await detached;
    await answer(container.wait());
    const { ExitCode: code, OOMKilled } = (await answer(container.inspect())).State;
    const killed = OOMKilled && code === 137 ? OUT_OF_MEMORY : undefined;
    return { code, cause: killed ?? (stderr.trim() || `it exited with code ${code}`) };
  };
  const ended = end().catch((error) => ({ code: undefined, cause: `Docker said: ${engineMessage(error)}` }));
  return { stream: Duplex.from({ readable: stdout, writable: socket }).on("error", () => {}), ended };
}

/** Kills it if need be, and resolves once it is gone, whoever removed it. */
export async function removeContainer(container: Docker.Container): Promise<void> {
  await retry(() => answer(container.remove({ force: true, v: true })).catch(unlessMissing), {
    when: (error) => statusOf(error) === 409,
    forMs: ANSWER_MS,
  });
}
