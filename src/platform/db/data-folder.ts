import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, realpath, rm, symlink, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConfigurationError, codeOf, messageOf } from "../errors.js";
import { retry } from "../lifecycle/retry.js";

/** A socket's path may be only about 100 bytes long, with its name. */
const MAX_LOCK_FOLDER_BYTES = 85;

interface Holder {
  pid?: number;
  url?: string;
}

export class DataFolderInUse extends ConfigurationError {
  constructor(
    path: string,
    readonly holder: Holder,
  ) {
    const who = `${holder.pid ? `process ${holder.pid}` : "another process"}${holder.url ? ` (${holder.url})` : ""}`;
    super(`The data folder ${path} is already in use by ${who}. Stop that process, or choose another --data-dir.`);
  }
}

export interface DataFolder {
  readonly path: string;
  /** Stays the same across restarts. Whoever holds the folder knows that the last holder of this id is dead. */
  readonly replicaId: string;
  /** Tells those who find the folder locked where the server answers. */
  announce(url: string): void;
  release(): Promise<void>;
}

/** Who listens on a socket, or `undefined` when its process has ended. */
function ask(path: string): Promise<Holder | undefined> {
  return new Promise((resolve) => {
    const socket = connect(path).setTimeout(300);
    socket.on("error", (error) => resolve(["ECONNREFUSED", "ENOENT"].includes(codeOf(error) ?? "") ? undefined : {}));
    socket.on("timeout", () => socket.destroy()).on("close", () => resolve({}));
    socket.once("data", (line) => {
      const [pid, url] = line.toString().split(" ");
      resolve({ pid: Number(pid), url: url || undefined });
    });
  });
}

/**
 * Each contender listens on a socket of its own and then looks for other live ones, so two can never both win. The
 * kernel closes a dead process's socket, so the lock is free the moment its holder dies and is kept while it stalls.
 */
async function lock(path: string, shortPath: string, describe: () => string): Promise<() => Promise<void>> {
  const name = randomBytes(6).toString("hex");
  const server = createServer((socket) => socket.on("error", () => {}).end(describe())).unref();
  await once(server.listen(join(shortPath, name)), "listening");
  const release = async (): Promise<void> => {
    server.close();
    await rm(join(path, "lock", name), { force: true });
  };
  for (const other of await readdir(shortPath)) {
    if (other === name) continue;
    const holder = await ask(join(shortPath, other));
    if (holder) {
      await release();
      throw new DataFolderInUse(path, holder);
    }
    await rm(join(shortPath, other), { force: true });
  }
  return release;
}

async function readReplicaId(path: string): Promise<string> {
  const file = join(path, "replica-id");
  const stored = await readFile(file, "utf8").catch(() => "");
  if (/^[0-9a-f-]{36}$/.test(stored)) return stored;
  const id = randomUUID();
  await writeFile(file, id);
  return id;
}

/** Creates the data folder if need be, and locks it against every other process. */
export async function openDataFolder(directory: string): Promise<DataFolder> {
  let url = "";
  let links: string | undefined;
  try {
    await mkdir(join(directory, "lock"), { recursive: true, mode: 0o700 });
    const path = await realpath(directory);
    let shortPath = join(path, "lock");
    // Making a link takes room, which a full disk may not have, so only a path that needs one gets one.
    if (Buffer.byteLength(shortPath) > MAX_LOCK_FOLDER_BYTES) {
      links = await mkdtemp(join(tmpdir(), "tm-"));
      await symlink(shortPath, join(links, "l"));
      shortPath = join(links, "l");
    }
    const release = await retry(() => lock(path, shortPath, () => `${process.pid} ${url}`), {
      // Two that start together both step back, and one of them wins the next round.
      when: (error) => error instanceof DataFolderInUse && !error.holder.url,
      forMs: 1000,
    });
    const announce = (address: string): void => {
      url = address;
    };
    return { path, replicaId: await readReplicaId(path), announce, release };
  } catch (error) {
    if (error instanceof ConfigurationError) throw error;
    throw new ConfigurationError(`Cannot use ${directory} as the data folder: ${messageOf(error)}.`, { cause: error });
  } finally {
    if (links) await rm(links, { recursive: true, force: true });
  }
}
