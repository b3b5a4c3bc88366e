import type { ReactNode } from "react";
import { isObject, json } from "../ui/format";
import { Code } from "./highlight";

/** Control characters, and those that reorder or hide text, could make a command look like another. */
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

export function reveal(text: string): string {
  return text.replace(UNSEEN, (mark) => `⟨U+${mark.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`);
}

/** The one argument that says most about a call. */
export function gist(args: unknown): string {
  const { command, file_path, path, pattern, url, title, description } = isObject(args)
    ? args
    : ({} as Record<string, unknown>);
  const found = [command, file_path, path, pattern, url, title, description].find((value) => typeof value === "string");
  return reveal(String(found ?? "").slice(0, 200));
}

function marked(sign: string, text: string): string {
  return text
    .split("\n")
    .map((line) => sign + line)
    .join("\n");
}

/** A command, a file or an edit in its own form, and every other argument as JSON. Nothing is left out. */
export function ToolInput({ args }: { args: unknown }): ReactNode {
  if (!isObject(args)) return <Code text={reveal(json(args))} name="json" />;
  const rest = { ...args };
  function take(key: string): string | undefined {
    const value = rest[key];
    if (typeof value !== "string") return undefined;
    delete rest[key];
    return reveal(value);
  }
  const [file, command, content, patch, before, after] = [
    "file_path",
    "command",
    "content",
    "patch",
    "old_string",
    "new_string",
  ].map(take);
  return (
    <div className="tool-input">
      {file !== undefined && <p className="mono file-name">{file}</p>}
      {command !== undefined && <Code text={command} name="bash" />}
      {content !== undefined && <Code text={content} name={file} />}
      {patch !== undefined && <Code text={patch} name="diff" />}
      {before !== undefined && <pre className="code removed">{marked("- ", before)}</pre>}
      {after !== undefined && <pre className="code added">{marked("+ ", after)}</pre>}
      {Object.keys(rest).length > 0 && <Code text={reveal(json(rest))} name="json" />}
    </div>
  );
}
