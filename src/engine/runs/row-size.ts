import { jsonBytes } from "../../platform/db/listing.js";

/** SQL for what a row of `runs` takes as it is read. */
export const RUN_BYTES: string = `octet_length(request) + ${jsonBytes("runs.metadata")} + coalesce(octet_length(error), 0)
  + coalesce((SELECT octet_length(body) FROM tidemark.long_requests WHERE run_id = runs.run_id), 0)`;
