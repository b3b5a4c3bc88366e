import { ensurePrograms, pathWith, TEST_PROGRAMS } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "./environment.js";
import { startMinio } from "./minio.js";
import { startPostgres } from "./postgres.js";
import { joinBuild } from "./quick-start.js";

/** Starts the shared servers. Vitest's workers inherit the environment that this leaves in the process. */
export default async function setup(): Promise<() => Promise<void>> {
  delete process.env.TEST_RUN_FOLDER;
  const environment = cleanEnvironment({
    PATH: pathWith(ensurePrograms(TEST_PROGRAMS)),
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  });
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, environment);

  const [postgres, minio, joined] = await Promise.all([startPostgres(), startMinio(), joinBuild()]);
  process.env.TEST_JOINED_MAIN = joined;
  process.env.TEST_POSTGRES_URL = postgres.url;
  process.env.TEST_MINIO_ENDPOINT = minio.endpoint;
  // Their data is thrown away, so a clean shutdown would only cost time.
  return async () => void (await Promise.all([postgres.crash(), minio.crash()]));
}
