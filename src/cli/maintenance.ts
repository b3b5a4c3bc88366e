import type { Backend } from "../app/backend.js";
import { DataFolderInUse } from "../platform/db/data-folder.js";
import { SILENT } from "../platform/lifecycle/log.js";
import { Teardown } from "../platform/lifecycle/teardown.js";
import type { Maintenance } from "../storage/checkpoints/maintenance.js";
import { clientFor, type DataFlags } from "./options.js";

export type MaintenanceFlags = DataFlags & { url?: string; json?: boolean };

/** Opens the database and the store that `serve` would with these flags. */
export async function withBackend<T>(
  { config: file, ...flags }: DataFlags,
  work: (backend: Backend, teardown: Teardown) => Promise<T>,
): Promise<T> {
  const [{ findConfig, loadConfig }, { parseConfig }, { openExisting }] = await Promise.all([
    import("../app/config/load.js"),
    import("../app/config/schema.js"),
    import("../app/backend.js"),
  ]);
  const { checkpoints } = parseConfig(file || findConfig(".") ? (await loadConfig(file)).config : {});
  const teardown = new Teardown();
  try {
    return await work(await openExisting(flags, checkpoints, SILENT, teardown), teardown);
  } finally {
    await teardown.run();
  }
}

/** Only one process can open the embedded database, so a server that has it open is asked to do the work. */
export async function maintain<T>(flags: MaintenanceFlags, work: (maintenance: Maintenance) => Promise<T>): Promise<T> {
  const url = flags.url ?? (flags.databaseUrl || flags.dataDir ? undefined : process.env.TIDEMARK_URL);
  if (url) return work(clientFor(url).operations);
  try {
    return await withBackend(flags, (backend) => work(backend.maintenance));
  } catch (error) {
    if (error instanceof DataFolderInUse && error.holder.url) return work(clientFor(error.holder.url).operations);
    throw error;
  }
}
