// Valid YAML that is not read as its author meant. A case with one of these could pass without checking what it says.
import type { Scalar } from "yaml";
import type { YamlFile } from "../../platform/config/data-files.js";
import type { Problem } from "../../platform/config/suggestions.js";

interface Written {
  node: Scalar;
  /** The scalar as it stands in the file, and the rest of its last line. */
  source: string;
  after: string;
  /** Its path below `expect`, without the positions in lists. Empty if it is no part of a check. */
  check: string[];
  /** Whether it is one of a list. */
  listed: boolean;
  aliased: boolean;
}

type Trap = (written: Written) => string | false | undefined;

const QUOTE = "put it in quotes.";
const isPlainText = ({ type, value }: Scalar): boolean => type === "PLAIN" && typeof value === "string";
const isCommand = (check: string[]): boolean => ["command", "command.run"].includes(check.join("."));

const comment: Trap = ({ node, source, after }) =>
  isPlainText(node) &&
  /^\s+#([^\s#]|\s*\d+\s*$)/.test(after) &&
  `YAML takes "${after.trim()}" for a comment, which leaves "${source}". Put all of the text in quotes, or only "${source}".`;

const tag: Trap = ({ node }) =>
  node.tag !== undefined &&
  !/:(str|int|float|bool|null|merge)$/.test(node.tag) &&
  `YAML takes the leading ! for a tag, and drops it. If it is part of the text, ${QUOTE}`;

const anchor: Trap = ({ node, aliased }) =>
  node.anchor !== undefined &&
  !aliased &&
  `YAML takes &${node.anchor} for an anchor, which nothing uses. If it is part of the text, ${QUOTE}`;

const number: Trap = ({ node: { value }, source }) =>
  typeof value === "number" &&
  (/^[+-]?0[\dxo]|^\+|^[+-]?\.(inf|nan)$/i.test(source) || (Number.isInteger(value) && !Number.isSafeInteger(value))) &&
  `YAML reads ${source} as the number ${value}. Write that, or for the text ${QUOTE}`;

const yesOrNo: Trap = ({ node, source, check }) => {
  if (!isPlainText(node) || !/^(yes|no|y|n|on|off|none)$/i.test(source)) return false;
  const problem = `YAML reads ${source} as the text "${source}".`;
  if (check[0] === "files" && check.length === 2)
    return `${problem} Write true if the file must exist, false if it must not, or {contains: ${source}}.`;
  if (check.join() === "patch") return `${problem} For no changes write {files: []}, and for the text ${QUOTE}`;
  return (
    (isCommand(check) || ["error", "judge"].includes(check.join())) && `${problem} Leave this check out, or ${QUOTE}`
  );
};

const pasted: Trap = ({ node, source, check }) =>
  check.length > 0 &&
  isPlainText(node) &&
  /^[‘’“”„«`].*[‘’“”»`]$|[\u00a0\u202f\u200b\u2060\ufeff]/s.test(source) &&
  "it has curly quotes or backticks around it, or an invisible character, which would be part of the text. Use straight quotes.";

const joinedLines: Trap = ({ node, source, check }) =>
  isCommand(check) &&
  node.type === "PLAIN" &&
  source.includes("\n") &&
  "YAML joins these lines into one command. Begin with | for a command on each line, or with > to join them.";

/** A text that must be absent passes whenever it is misread. */
const neverFound: Trap = ({ node, source, check, listed }) => {
  if (check.at(-1) !== "notContains" || ["values", "toolCalls", "jsonSchema"].includes(check[0] ?? "")) return false;
  if (node.type?.startsWith("BLOCK") && String(node.value).endsWith("\n"))
    return "the text would end with a line break, and be missed without one. Begin it with |- or >-.";
  if (!isPlainText(node)) return false;
  if (/^\/.+\/[gimsu]{1,3}$|^\/.*[\\^$*+?|[].*\/$|\w\|\w|\.\*/.test(source))
    return `this is looked for as it stands, and is no pattern. Write a list of texts, or ${QUOTE}`;
  return !listed && /, |\n/.test(source) && `this is looked for as one text. Write a list, as [a, b], or ${QUOTE}`;
};

const changedKey: Trap = ({ node: { type, value }, source }) =>
  type === "PLAIN" &&
  typeof value !== "symbol" &&
  typeof value !== "string" &&
  `${value ?? ""}` !== source &&
  `YAML reads the key ${source} as "${value ?? ""}". Put it in quotes.`;

const TRAPS = [comment, tag, anchor, number, yesOrNo, pasted, joinedLines, neverFound];
const KEY_TRAPS = [changedKey, pasted, tag];

export async function yamlTraps({ document, text }: YamlFile): Promise<Problem[]> {
  const { isAlias, isMap, isNode, isScalar, isSeq, visit } = await import("yaml");
  const aliases = new Set<string>();
  visit(document, { Alias: (_, { source }) => void aliases.add(source) });
  const anchored = new Map<string | undefined, unknown>();
  const problems: Problem[] = [];

  const inspect = (node: Scalar, path: (string | number)[], traps: Trap[]): void => {
    const [start = 0, end = 0] = node.range ?? [];
    const lineEnd = text.indexOf("\n", end);
    const written: Written = {
      node,
      source: text.slice(start, end),
      after: text.slice(end, lineEnd < 0 ? undefined : lineEnd),
      check: path[2] === "expect" ? path.slice(3).filter((step) => typeof step === "string") : [],
      listed: typeof path.at(-1) === "number",
      aliased: aliases.has(node.anchor ?? ""),
    };
    const message = traps.map((trap) => trap(written)).find(Boolean);
    if (message) problems.push({ path, message });
  };
  const walk = (node: unknown, path: (string | number)[]): void => {
    // What an alias stands for may be harmless where it is written, and a trap where it is used.
    const target = isAlias(node) ? anchored.get(node.source) : node;
    if (isNode(node) && node.anchor) anchored.set(node.anchor, node);
    if (isScalar(target)) inspect(target, path, TRAPS);
    if (isSeq(node)) for (const [index, item] of node.items.entries()) walk(item, [...path, index]);
    for (const { key, value } of isMap(node) ? node.items : []) {
      const name = isScalar(key) && typeof key.value !== "symbol" ? [String(key.value)] : [];
      if (isScalar(key)) inspect(key, [...path, ...name], KEY_TRAPS);
      walk(value, [...path, ...name]);
    }
  };
  walk(document.contents, []);
  return problems;
}
