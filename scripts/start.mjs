// `npm start`: sets up a fresh clone and serves the quickstart example. Arguments are passed on to `tidemark serve`.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ensureBuild, ensureDependencies } from "./checkout.mjs";
import { exitOnFailure, ROOT } from "./commands.mjs";
import { ensurePrograms, pathWith } from "./programs.mjs";

const parent = process.ppid;

exitOnFailure(() => {
  ensureDependencies();
  // Elsewhere there is no bubblewrap to get, and the server says what it needs.
  if (process.platform === "linux") process.env.PATH = pathWith(ensurePrograms(["bubblewrap"]));
  ensureBuild();
});

// npm passes SIGINT and SIGTERM on, but cannot tell us when it is killed outright.
if (process.env.npm_lifecycle_event === "start") {
  const watch = setInterval(() => {
    if (process.ppid === parent) return;
    clearInterval(watch);
    process.kill(process.pid, "SIGTERM");
  }, 250).unref();
}

// The server runs in this process, so its signals and its exit code need no relaying.
const main = join(ROOT, "dist/cli/main.js");
const config = join(ROOT, "examples/quickstart/tidemark.config.ts");
process.argv.splice(1, 1, main, "serve", "--config", config);
await import(pathToFileURL(main).href);
