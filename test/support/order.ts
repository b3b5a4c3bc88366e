import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Files that take long, or mostly wait. Begun last, they would leave the other workers idle. */
const SLOW = /\/test\/(package\/|cluster\/|console\/|retention|examples|evals|approvals)/;

function rank({ moduleId, project }: TestSpecification): number {
  // A worker is kept only if the next file can share it.
  if (project.config.isolate) return 0;
  if (SLOW.test(moduleId)) return 1;
  return moduleId.includes("/test/") ? 2 : 3;
}

export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
