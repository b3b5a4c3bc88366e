import type { ReactNode } from "react";
import { isJsonObject, type JsonObject } from "../../src/platform/json";
import { json } from "../ui/format";
import { Code } from "./highlight";
import { reveal } from "./unseen";

/** The arguments that hold a program: Claude Code's and Codex's commands, and Codex's scripts and patches. */
const PROGRAMS = [
  { key: "command", label: "Command", language: "bash" },
  { key: "cmd", label: "Command", language: "bash" },
  { key: "code", label: "Script", language: "js" },
  { key: "patch", label: "Patch", language: "diff" },
];
const TELLING = ["command", "cmd", "code", "file_path", "path", "pattern", "url", "title", "description", "query"];

/** The argument that a person edits as text, if there is one. */
export function programOf(args: JsonObject): { key: string; label: string; text: string } | undefined {
  const found = [...PROGRAMS, { key: "content", label: "Contents" }].find(({ key }) => typeof args[key] === "string");
  return found && { ...found, text: String(args[found.key]) };
}

/** The one argument that says most about a call. */
export function gist(args: unknown): string {
  if (!isJsonObject(args)) return "";
  const patched = typeof args.patch === "string" && /\*\*\* \w+ File: (.*)/.exec(args.patch)?.[1];
  const asked = Array.isArray(args.questions) && args.questions[0]?.question;
  const found = [...TELLING.map((key) => args[key]), patched, asked].find((value) => typeof value === "string");
  return reveal((found ?? "").slice(0, 200));
}

function marked(sign: string, text: string): string {
  return text
    .split("\n")
    .map((line) => sign + line)
    .join("\n");
}

/** A command, a file or an edit in its own form, and then every other argument. Nothing is left out. */
export function ToolInput({ args }: { args: unknown }): ReactNode {
  if (!isJsonObject(args) || Object.keys(args).length === 0) return <Code text={reveal(json(args))} name="json" />;
  const rest = { ...args };
  function take(key: string): string | undefined {
    const value = rest[key];
    if (typeof value !== "string") return undefined;
    delete rest[key];
    return reveal(value);
  }
  const [file, content, before, after] = ["file_path", "content", "old_string", "new_string"].map(take);
  const programs = PROGRAMS.map(({ key, language }) => ({ key, language, text: take(key) }));
  const short = Object.entries(rest).filter(([, value]) => typeof value !== "object" && !json(value).includes("\\n"));
  for (const [key] of short) delete rest[key];
  return (
    <div className="tool-input">
      {file !== undefined && <p className="mono file-name">{file}</p>}
      {programs.map(({ key, language, text }) => text !== undefined && <Code key={key} text={text} name={language} />)}
      {content !== undefined && <Code text={content} name={file} />}
      {before !== undefined && <pre className="code removed">{marked("- ", before)}</pre>}
      {after !== undefined && <pre className="code added">{marked("+ ", after)}</pre>}
      {short.length > 0 && (
        <dl className="arguments">
          {short.map(([key, value]) => (
            <div key={key}>
              <dt>{reveal(key)}</dt>
              <dd>{reveal(String(value))}</dd>
            </div>
          ))}
        </dl>
      )}
      {Object.keys(rest).length > 0 && <Code text={reveal(json(rest))} name="json" />}
    </div>
  );
}
