import type { Duplex } from "node:stream";

/** A file or folder of the host, shown read-only inside the sandbox. */
export interface Mount {
  source: string;
  target: string;
}

export interface SandboxSpec {
  /**
   * Names the storage behind /workspace, /state and /var/cache/tidemark: letters, digits and dashes. It is empty when
   * first used, and lasts until it is removed. No two sandboxes use one volume at once.
   */
  volume: string;
  /** The guest's own files and the harness. */
  files: readonly Mount[];
  /** Host folders that the operator wants agents to see, at the same paths. */
  toolchains: readonly string[];
}

export interface GuestProcess {
  /** The guest's standard input and output. */
  readonly stream: Duplex;
  /** The PATH that programs in this sandbox should get. */
  readonly path: string;
  /** Resolves, with whatever is known of the cause, once no process of the sandbox is left. Never rejects. */
  readonly ended: Promise<string>;
  /** Ends every process of the sandbox at once. May be called more than once. */
  kill(): void;
}

/**
 * Starts the guest, `node /opt/tidemark/guest.cjs`, in isolation. The guest does everything else.
 *
 * The sandbox has a PID namespace and a /proc of its own, a loopback interface and no other, a user that is not root,
 * a writable /tmp and /home/agent, and none of the server's environment. It ends when the guest does.
 */
export interface SandboxProvider {
  /** Rejects with a `ConfigurationError` that says how to get a working sandbox, if this machine has none. */
  check(): Promise<void>;
  start(spec: SandboxSpec): Promise<GuestProcess>;
  listVolumes(): Promise<string[]>;
  /** Follows no link inside the volume. A missing volume is not an error. */
  removeVolume(volume: string): Promise<void>;
}
