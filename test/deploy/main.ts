// `npm run check:deploy [image] [kubernetes]` exercises deploy/ as far as is possible with no registry and no cluster.
import { checkImage } from "./image.js";
import { checkKubernetes } from "./kubernetes.js";

const checks: Record<string, () => Promise<void>> = { image: checkImage, kubernetes: checkKubernetes };

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(checks)) {
  if (!checks[name]) throw new Error(`There is no check "${name}". There are ${Object.keys(checks).join(" and ")}.`);
  await checks[name]();
}
