// Gives each test file a folder of its own. The unit tests of snapshots, stores and the embedded database are about
// files, so theirs is on disk. The others' is in memory where there is room, which saves minutes.
import { relative } from "node:path";
import { afterAll, expect } from "vitest";
import { ROOT } from "../../scripts/commands.mjs";
import { createParentFolder, removeFolder } from "./folders.js";
import { killServers } from "./server.js";

const isUnit = relative(ROOT, expect.getState().testPath).startsWith("src/");
const folder = createParentFolder(isUnit ? process.env.TEST_DISK_FOLDER : process.env.TEST_MEMORY_FOLDER);
process.env.TEST_RUN_FOLDER = folder;
afterAll(() => {
  killServers();
  removeFolder(folder);
});
