import type { CheckResult } from "../report.js";
import type { TextChecks } from "../schema.js";

const MAX_SHOWN = 2000;

/** Both ends of a long text, since a command's verdict is at the end of its output. */
export function clip(text: string, length: number = MAX_SHOWN): string {
  if (text.length <= length) return text;
  return `${text.slice(0, length / 2)} [${text.length - length} characters left out] ${text.slice(-length / 2)}`;
}

export function show(value: unknown): string {
  if (typeof value === "string" && value.trim().includes("\n")) return clip(value.trimEnd());
  return clip(JSON.stringify(value, (_key, item) => (item instanceof RegExp ? String(item) : item)) ?? "nothing");
}

/** `subject` names what the text is, unless it is the reply. */
export function checkText(text: string, wanted: TextChecks, subject?: string): CheckResult[] {
  const { contains = [], notContains = [], equals, matches } = wanted;
  const result = (kind: string, passed: boolean, expected: string): CheckResult => ({
    check: subject ? `${subject} ${kind}` : kind,
    passed,
    expected,
    actual: show(text),
  });
  return [
    ...contains.map((part) => result("contains", text.includes(part), `to contain ${show(part)}`)),
    ...notContains.map((part) => result("notContains", !text.includes(part), `not to contain ${show(part)}`)),
    ...(equals === undefined ? [] : [result("equals", text.trim() === equals.trim(), show(equals))]),
    ...(matches ? [result("matches", text.search(matches) >= 0, `to match ${matches}`)] : []),
  ];
}
