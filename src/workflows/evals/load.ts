import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { z } from "zod";
import { type DataFile, readJson, readYaml } from "../../platform/config/data-files.js";
import { importUserModule, resolveExport } from "../../platform/config/modules.js";
import { listIssues, type Problem } from "../../platform/config/suggestions.js";
import { ConfigurationError, messageOf } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import type { EvalHook, Scorer } from "./cases.js";
import { toRunInput } from "./input.js";
import { type CaseSettings, type SuiteConfig, type SuiteSettings, suiteSchema } from "./schema.js";
import { yamlTraps } from "./yaml-traps.js";

const MAX_PROBLEMS_SHOWN = 20;

export type Hook = Exclude<EvalHook, string>;
export interface Hooks {
  setup?: Hook;
  teardown?: Hook;
}

/** A case with its files read and its functions imported. */
export interface LoadedCase extends Omit<CaseSettings, "input" | keyof Hooks>, Hooks {
  agent: string;
  input: JsonObject | undefined;
  scorer?: Scorer;
}

export interface LoadedSuite extends Omit<SuiteSettings, "cases" | keyof Hooks>, Hooks {
  name: string;
  /** Where its paths start from. */
  directory: string;
  cases: LoadedCase[];
}

interface Source extends Partial<DataFile> {
  label: string;
  directory: string;
}

async function read(file: string): Promise<Source> {
  const path = resolve(file);
  const place = { label: path, directory: dirname(path) };
  if (!existsSync(path)) throw new ConfigurationError(`There is no case file at ${path}.`);
  if (/\.ya?ml$/i.test(path)) {
    const yaml = await readYaml(path);
    const traps = await yamlTraps(yaml);
    if (traps.length > 0) throw refusal({ ...place, ...yaml }, traps);
    return { ...place, ...yaml };
  }
  if (/\.jsonc?$/i.test(path)) return { ...place, ...(await readJson(path)) };
  if (!/\.[cm]?[jt]s$/.test(path)) throw new ConfigurationError(`${path} is not a .ts, .js, .json or .yaml file.`);
  const value = (await importUserModule(path)).default;
  if (value === undefined) throw new ConfigurationError(`${path} must end with: export default defineEvals({ cases })`);
  return { ...place, value };
}

function refusal({ label, lineOf }: Source, problems: Problem[]): ConfigurationError {
  const lines = problems.slice(0, MAX_PROBLEMS_SHOWN).map(({ path, message }) => {
    const line = lineOf ? `line ${lineOf(path as (string | number)[])}, ` : "";
    return `\n  ${line}${z.core.toDotPath(path) || "the file"}: ${message}`;
  });
  const more = problems.length > lines.length ? `\n  and ${problems.length - lines.length} more` : "";
  return new ConfigurationError(`${label} is not valid:${lines.join("")}${more}`);
}

/** Reads and checks a suite, with everything that it refers to, so that no mistake waits for its turn to show. */
export async function loadSuite(given: string | SuiteConfig, base = "."): Promise<LoadedSuite> {
  const source =
    typeof given === "string" ? await read(given) : { label: "The suite", directory: resolve(base), value: given };
  const parsed = suiteSchema.safeParse(source.value);
  if (!parsed.success) throw refusal(source, listIssues(parsed.error));

  const { directory } = source;
  const problems: Problem[] = [];
  const at = <T>(path: PropertyKey[], work: Promise<T>): Promise<T | undefined> =>
    work.catch((error) => void problems.push({ path, message: messageOf(error) }));
  const imported = async <Code>(code: Code | string | undefined): Promise<Code | undefined> => {
    if (typeof code !== "string") return code;
    const found = await resolveExport(code, directory);
    if (typeof found !== "function") throw new Error(`${code} is not a function.`);
    return found as Code;
  };
  const hooksOf = async (owner: SuiteSettings | CaseSettings, path: PropertyKey[]): Promise<Hooks> => ({
    setup: await at([...path, "setup"], imported(owner.setup)),
    teardown: await at([...path, "teardown"], imported(owner.teardown)),
  });

  const suite = parsed.data;
  const cases: LoadedCase[] = [];
  for (const [index, each] of suite.cases.entries()) {
    const path = ["cases", index];
    cases.push({
      ...each,
      ...(await hooksOf(each, path)),
      agent: each.agent ?? suite.agent ?? "",
      input: await at([...path, "input"], toRunInput(each, directory)),
      scorer: await at([...path, "expect", "scorer"], imported(each.expect.scorer?.score)),
    } as LoadedCase);
  }
  const hooks = await hooksOf(suite, []);
  if (problems.length > 0) throw refusal(source, problems);
  const name = suite.name ?? (typeof given === "string" ? basename(given) : "evals");
  return { ...suite, setup: hooks.setup, teardown: hooks.teardown, name, directory, cases };
}
