import { existsSync, readFileSync, statfsSync } from "node:fs";
import { freemem, tmpdir } from "node:os";
import { ensurePrograms, pathWith, TEST_PROGRAMS } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "./environment.js";
import { createRunFolder } from "./folders.js";
import { startMinio } from "./minio.js";
import { startPostgres } from "./postgres.js";
import { joinBuild } from "./quick-start.js";
import { embeddedTemplate, postgresTemplate } from "./templates.js";

const MEMORY = "/dev/shm";
const MEMORY_NEEDED = 12 * 1024 ** 3;

/** It gathers hundreds of databases, which autovacuum would each visit once a minute. No test crashes this server. */
const SHARED_POSTGRES = {
  autovacuum: "off",
  fsync: "off",
  full_page_writes: "off",
  synchronous_commit: "off",
  wal_level: "minimal",
  max_wal_senders: 0,
  checkpoint_timeout: "1h",
};

function hasRoomInMemory(): boolean {
  if (!existsSync(MEMORY) || /^\S+ \/dev\/shm \S+ \S*noexec/m.test(readFileSync("/proc/mounts", "utf8"))) return false;
  const { bavail, bsize } = statfsSync(MEMORY);
  return Math.min(bavail * bsize, freemem()) > MEMORY_NEEDED;
}

/** Starts the shared servers. Vitest's workers inherit the environment that this leaves in the process. */
export default async function setup(): Promise<() => Promise<void>> {
  process.env.TEST_DISK_FOLDER = createRunFolder(tmpdir());
  process.env.TEST_MEMORY_FOLDER = hasRoomInMemory() ? createRunFolder(MEMORY) : process.env.TEST_DISK_FOLDER;
  process.env.TEST_RUN_FOLDER = process.env.TEST_MEMORY_FOLDER;
  const environment = cleanEnvironment({
    PATH: pathWith(ensurePrograms(TEST_PROGRAMS)),
    TEST_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  });
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, environment);

  const starting = [startPostgres(SHARED_POSTGRES), startMinio(), joinBuild(), embeddedTemplate()] as const;
  const [postgres, minio, joined, embedded] = await Promise.all(starting);
  process.env.TEST_EMBEDDED_TEMPLATE = embedded;
  process.env.TEST_POSTGRES_TEMPLATE = await postgresTemplate(postgres);
  process.env.TEST_JOINED_MAIN = joined;
  process.env.TEST_POSTGRES_URL = postgres.url;
  process.env.TEST_MINIO_ENDPOINT = minio.endpoint;
  // Their data is thrown away, so a clean shutdown would only cost time.
  return async () => void (await Promise.all([postgres.crash(), minio.crash()]));
}
