// `npm run check:deploy [image] [kubernetes]` exercises deploy/ as far as is possible with no image registry and no cluster.
import { join } from "node:path";
import { startDockerEngine } from "../support/docker.js";
import { BASE, makeBaseImage } from "./base-image.js";
import { composeOn, dockerOn } from "./commands.js";
import { checkCompose } from "./compose.js";
import { checkImage } from "./image.js";
import { checkKubernetes } from "./kubernetes.js";

async function checkContainers(): Promise<void> {
  const engine = await startDockerEngine();
  try {
    await makeBaseImage(engine);
    // Compose would build with buildx, which Debian's engine lacks, so it only says what to build.
    const { context, dockerfile } = JSON.parse((await composeOn(engine)("config", "--format=json")).stdout).services.one
      .build;
    const flags = ["--network=none", `--build-arg=BASE=${BASE}`];
    await dockerOn(engine)("build", ...flags, `--file=${join(context, dockerfile)}`, "--tag=tidemark", context);
    console.log("Every stage of the Dockerfile builds.");
    await checkImage(engine);
    await checkCompose(engine);
  } finally {
    await engine.stop();
  }
}

const checks: Record<string, () => Promise<void>> = { image: checkContainers, kubernetes: checkKubernetes };

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(checks)) {
  if (!checks[name]) throw new Error(`There is no check "${name}". There are ${Object.keys(checks).join(" and ")}.`);
  await checks[name]();
}
