import { type CaseResult, type EvalReport, explain } from "./report.js";

/** XML 1.0 has no way to write most control characters, or half of a surrogate pair. */
function escaped(text: string): string {
  return text
    .replace(/[^\t\n\r\u0020-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu, "\uFFFD")
    .replace(/[&<>"\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function element(name: string, attributes: Record<string, string | number>, content = ""): string {
  const pairs = Object.entries(attributes).map(([key, value]) => ` ${key}="${escaped(String(value))}"`);
  return `<${name}${pairs.join("")}>${content}</${name}>`;
}

function seconds(milliseconds: number): string {
  return (milliseconds / 1000).toFixed(3);
}

function outcome(result: CaseResult): string {
  const { status, reason, checks } = result;
  if (status === "skipped") return element("skipped", { message: reason ?? "" });
  if (status === "passed") return "";
  const message = reason ?? `Failed: ${checks.flatMap(({ passed, check }) => (passed ? [] : [check])).join(", ")}`;
  return element("failure", { message }, escaped(explain(result).join("\n")));
}

function testCase(result: CaseResult): string {
  const { name, agent, sessionId, durationMs, passRate, usage, checks } = result;
  const facts = {
    passRate: passRate ?? "",
    ...usage,
    costUsd: usage.costUsd ?? "unknown",
    modelJudged: checks.some((check) => check.modelJudged),
  };
  const properties = Object.entries(facts).map(([key, value]) =>
    element("property", { name: key, value: String(value) }),
  );
  const classname = sessionId === undefined ? agent : `${agent}.${sessionId}`;
  const content = element("properties", {}, properties.join("")) + outcome(result);
  return element("testcase", { name, classname, time: seconds(durationMs) }, content);
}

/** The report as JUnit XML. What went wrong outside the cases is a test case with an error, so that CI shows it. */
export function toJUnit({ name, summary, cases, errors, interrupted, durationMs, startedAt }: EvalReport): string {
  const others = [...errors, ...(interrupted ? ["The evaluation was stopped before its end."] : [])];
  const lines = [
    ...cases.map(testCase),
    ...others.map((message) => element("testcase", { name, classname: "suite" }, element("error", { message }))),
  ];
  const counts = {
    name,
    tests: lines.length,
    failures: summary.failed,
    errors: others.length,
    time: seconds(durationMs),
  };
  const attributes = { ...counts, skipped: summary.skipped, timestamp: startedAt.slice(0, 19) };
  const suite = element("testsuite", attributes, `\n${lines.join("\n")}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element("testsuites", counts, `\n${suite}\n`)}\n`;
}
