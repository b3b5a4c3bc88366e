import { isolatedEnvironment } from "../../scripts/environment.mjs";
import { temporaryFolder } from "./folders.js";

/**
 * An environment for a child process, with a fresh home and none of the developer's keys or settings. It has no model
 * key: pass a made-up one with the scripted endpoint's URL. An `undefined` in `extra` removes that variable.
 */
export function cleanEnvironment(extra: Record<string, string | undefined> = {}): Record<string, string> {
  const environment = isolatedEnvironment(process.env, temporaryFolder());
  // Node reads these certificates at every start, and only npm goes further than this machine.
  for (const [name, value] of Object.entries({ NODE_EXTRA_CA_CERTS: undefined, ...extra })) {
    if (value === undefined) delete environment[name];
    else environment[name] = value;
  }
  return environment;
}
