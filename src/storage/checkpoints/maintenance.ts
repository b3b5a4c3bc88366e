import type { CollectionReport, VerifyReport } from "../../client/wire/storage.js";

/** What an operator can ask of the checkpoint store. */
export interface Maintenance {
  collect(dryRun: boolean): Promise<CollectionReport>;
  verify(deep: boolean): Promise<VerifyReport>;
}
