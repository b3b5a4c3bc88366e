import { createElement, type ReactNode, useMemo } from "react";
import { refractor } from "refractor";
import jsx from "refractor/jsx";
import toml from "refractor/toml";
import tsx from "refractor/tsx";

for (const grammar of [jsx, tsx, toml]) refractor.register(grammar);

/** Longer text is shown plain, and so is text with very long lines, on which a grammar can take minutes. */
const MAX_CHARACTERS = 100_000;
const MAX_LINE = 2000;
const ALIASES = new Map(
  Object.entries({ mjs: "js", cjs: "js", mts: "ts", cts: "ts", rs: "rust", h: "c", cc: "cpp", patch: "diff" }),
);

type Token = ReturnType<typeof refractor.highlight>["children"][number];

/** The grammar for a file's name or a language's, if there is one and the text is fit for it. */
export function grammarFor(name: string, text: string): string | undefined {
  const ending = name.split(/[./]/).at(-1)?.toLowerCase() ?? "";
  const language = ALIASES.get(ending) ?? ending;
  const fit = text.length <= MAX_CHARACTERS && text.split("\n").every((line) => line.length <= MAX_LINE);
  return fit && refractor.registered(language) ? language : undefined;
}

export function tokensOf(text: string, language: string): Token[] {
  return refractor.highlight(text, language).children;
}

/** Only spans and text come of a token, whatever it holds. */
function draw(token: Token, key: number): ReactNode {
  if (token.type !== "element") return token.type === "text" ? token.value : null;
  const className = [token.properties.className]
    .flat()
    .map((name) => `t-${name}`)
    .join(" ");
  return createElement("span", { key, className }, token.children.map(draw));
}

export function Highlighted({ text, name }: { text: string; name: string }): ReactNode {
  return useMemo(() => {
    const language = grammarFor(name, text);
    return language ? tokensOf(text, language).map(draw) : text;
  }, [text, name]);
}

/** `name` is a file's or a language's. Long lines wrap, so nothing is out of sight. */
export function Code({ text, name = "" }: { text: string; name?: string }): ReactNode {
  return (
    <pre className="code">
      <code>
        <Highlighted text={text} name={name} />
      </code>
    </pre>
  );
}
