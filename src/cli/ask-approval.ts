// Puts an approval to the person at the terminal.
import { openSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { ReadStream } from "node:tty";
import type { Approval } from "../agents/coding/approvals/request.js";
import type { ActionRequest, Decision } from "../client/wire/approvals.js";
import { isJsonObject, type JsonObject } from "../platform/json.js";

/** Resolves with a line, which starts out as `draft`. Rejects when the person leaves. */
type Ask = (prompt: string, draft?: string) => Promise<string>;

/** Spells out whatever could hide a part of a call from its reader: control codes, and changes of direction. */
function visible(text: string): string {
  return text.replace(/[^\P{C}\n]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

function say(text: string): void {
  console.error(visible(text));
}

/** A graph's interrupt may be of this shape too, or of any other. */
export function isApproval(interrupt: { value: unknown } | undefined): interrupt is Approval {
  const value = interrupt?.value;
  return isJsonObject(value) && Array.isArray(value.actionRequests) && Array.isArray(value.reviewConfigs);
}

/** All of the arguments, however long: they are what is approved. */
export function describeCall({ name, args, description = `The agent wants to call ${name}.` }: ActionRequest): string {
  const lines = Object.entries(args).map(([key, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return `  ${key}: ${text.replaceAll("\n", "\n  | ")}`;
  });
  const [lead = ""] = description.split("\n");
  return visible([lead.includes(name) ? lead : `${lead} (${name})`, ...lines].join("\n"));
}

async function editArgs(ask: Ask, args: JsonObject): Promise<JsonObject> {
  const key = ["command", "cmd"].find((name) => typeof args[name] === "string" && !/\p{C}/u.test(args[name]));
  if (key) return { ...args, [key]: await ask(`${key}: `, args[key] as string) };
  for (let draft = JSON.stringify(args); ; ) {
    draft = await ask("Arguments, as JSON: ", draft);
    try {
      const edited: unknown = JSON.parse(draft);
      if (isJsonObject(edited)) return edited;
    } catch {}
    say("That is not a JSON object.");
  }
}

async function answerQuestions(ask: Ask, { name, args }: ActionRequest): Promise<Decision> {
  const answers: [string, string][] = [];
  for (const { question, options, multiSelect } of [args.questions].flat().filter(isJsonObject)) {
    const choices = [options].flat().filter(isJsonObject);
    say(`\n${question}`);
    for (const [index, { label, description }] of choices.entries()) say(`  ${index + 1}. ${label}: ${description}`);
    const line = (await ask(`${multiSelect ? "Numbers" : "A number"}, your own words, or nothing to decline: `)).trim();
    if (line === "") return { type: "reject" };
    const picked = line.split(/[\s,]+/).map((number) => choices[Number(number) - 1]?.label);
    answers.push([String(question), picked.every(Boolean) ? picked.join(", ") : line]);
  }
  return { type: "edit", editedAction: { name, args: { ...args, answers: Object.fromEntries(answers) } } };
}

async function decide(ask: Ask, action: ActionRequest, allowed: Decision["type"][]): Promise<Decision> {
  if (action.question) return answerQuestions(ask, action);
  console.error(`\n${describeCall(action)}`);
  const offered = (["approve", "edit", "reject"] as const).filter((type) => allowed.includes(type));
  for (;;) {
    const line = await ask(`${offered.map((type) => `[${type[0]}]${type.slice(1)}`).join(", ")}? `);
    const typed = line.trim().toLowerCase();
    const word = { y: "a", yes: "a", n: "r", no: "r" }[typed] ?? typed;
    const type = offered.find((candidate) => word !== "" && candidate.startsWith(word));
    if (type === "approve") return { type };
    if (type === "edit") return { type, editedAction: { name: action.name, args: await editArgs(ask, action.args) } };
    if (type === "reject") return { type, message: (await ask("Reason (optional): ")).trim() || undefined };
  }
}

/** The terminal's keys, also when standard input is a pipe. `undefined` if this process has no terminal. */
function keyboard(): ReadStream | undefined {
  try {
    return process.stdin.isTTY ? process.stdin : new ReadStream(openSync("/dev/tty", "r"));
  } catch {
    return undefined;
  }
}

/** `undefined` if the person leaves, with Ctrl-C or Ctrl-D, before every call has a decision. */
export async function askApproval({ value }: Approval): Promise<Decision[] | undefined> {
  const input = keyboard();
  if (!input) return undefined;
  const terminal = createInterface({ input, output: process.stderr, historySize: 0 });
  const left = new AbortController();
  terminal.on("close", () => left.abort());
  const ask: Ask = (prompt, draft = "") => {
    const line = terminal.question(prompt, { signal: left.signal });
    if (draft) terminal.write(draft);
    return line;
  };
  try {
    const decisions: Decision[] = [];
    for (const [index, action] of value.actionRequests.entries()) {
      decisions.push(await decide(ask, action, value.reviewConfigs[index]?.allowedDecisions ?? []));
    }
    return decisions;
  } catch (error) {
    if (left.signal.aborted) return undefined;
    throw error;
  } finally {
    terminal.close();
    if (input !== process.stdin) input.destroy();
  }
}
