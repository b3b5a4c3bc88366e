import type { CheckResult } from "../report.js";
import type { RunFiles } from "../run-files.js";
import type { Expectations } from "../schema.js";
import { checkText, clip, show } from "./text.js";

type Wanted<Key extends keyof Expectations> = NonNullable<Expectations[Key]>;

const C_ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

export async function checkFile(
  files: RunFiles,
  path: string,
  wanted: Wanted<"files">[string],
): Promise<CheckResult[]> {
  const { exists = true, ...onText } = wanted;
  const check = `file ${path}`;
  const text = Object.keys(onText).length > 0 ? await files.read(path) : undefined;
  if (text !== undefined && exists) return checkText(text, onText, check);
  const found = await files.exists(path);
  if (!found && (await files.wasLeftOut(path)))
    throw new Error("The checkpoint had to leave files out, and this may be one.");
  const [expected, actual] = [exists ? "to exist" : "not to exist", found ? "it exists" : "there is no such file"];
  return [{ check, passed: found === exists, expected, actual }];
}

export async function checkCommit(files: RunFiles, expected: string): Promise<CheckResult> {
  const actual = (await files.info()).repository?.commit ?? "the thread has no repository";
  return { check: "commit", passed: actual.startsWith(expected.toLowerCase()), expected, actual };
}

/** Git writes an unusual name in quotes, with C's escapes and its bytes in octal. */
function unquote(name: string): string {
  if (!name.startsWith('"')) return name;
  const bytes = Buffer.from(name.slice(1, -1))
    .toString("latin1")
    .replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
      code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (C_ESCAPES[code] ?? code),
    );
  return Buffer.from(bytes, "latin1").toString();
}

/** Both names of a renamed file count. */
export function changedPaths(patch: string): string[] {
  const paths = patch
    .split(/(?:^|\n)diff --git /)
    .slice(1)
    .flatMap((section) => {
      const renamed = [...section.matchAll(/\nrename (?:from|to) ([^\n]+)/g)].map(([, name = ""]) => unquote(name));
      // Otherwise the line has the same name twice, which may hold spaces.
      const [names = ""] = section.split("\n", 1);
      return renamed.length > 0 ? renamed : [unquote(names.slice(0, (names.length - 1) / 2)).slice("a/".length)];
    });
  return [...new Set(paths)].sort();
}

export async function checkPatch(files: RunFiles, wanted: Wanted<"patch">): Promise<CheckResult[]> {
  const patch = await files.patch();
  const results = checkText(patch, wanted, "patch");
  if (!wanted.files) return results;
  const [expected, actual] = [[...new Set(wanted.files)].sort(), changedPaths(patch)];
  const passed = JSON.stringify(expected) === JSON.stringify(actual);
  return [...results, { check: "patch files", passed, expected: show(expected), actual: show(actual) }];
}

export async function checkCommand(files: RunFiles, wanted: Wanted<"command">): Promise<CheckResult[]> {
  // A shell reports only how its last line ended.
  const stopsAtFailure = wanted.exitCode === 0 && wanted.run.trim().includes("\n");
  const { exit_code, signal, output, truncated } = await files.run(`${stopsAtFailure ? "set -e; " : ""}${wanted.run}`);
  const ending = {
    check: "command",
    passed: exit_code === wanted.exitCode,
    expected: `${show(wanted.run)} to exit with ${wanted.exitCode}`,
    actual: `${signal ? `ended by ${signal}` : `exit code ${exit_code}`}${output ? `\n${clip(output.trimEnd())}` : ""}`,
  };
  const onOutput = checkText(output, wanted, "command output");
  if (truncated && onOutput.length > 0) throw new Error("It printed too much for its output to be checked.");
  return [ending, ...onOutput];
}
