// npm runs this before it packs, after it installs a checkout's dependencies, and when it installs from a git URL.
import { ensureBuild } from "./checkout.mjs";
import { exitOnFailure } from "./commands.mjs";

exitOnFailure(ensureBuild);
