// Finds out, without running it, which tools a script of the model's can call.
//
// A script reaches tools only through the global `tools`. If it spells out every use of that, and has no way to the
// global object or to running text as code, then those uses are all that it can do. So this accepts a small part of
// JavaScript, in which no property is looked up by a computed name, and gives up on everything else.
import { isJsonObject, type JsonObject } from "../../platform/json.js";

export interface ScriptCall {
  name: string;
  /** `undefined` when the script works them out as it runs. */
  args: JsonObject | string | undefined;
}

const MAX_SCRIPT_CHARACTERS = 256 * 1024;

/** Space, a comment, and then the tokens: three kinds of string, a word, a number and a mark. There is no slash. */
const TOKEN =
  /[ \t\r\n]+|\/\/.*|("(?:[^"\\\r\n]|\\.)*"|'(?:[^'\\\r\n]|\\.)*'|`(?:[^`\\$\r]|\\.|\$(?!\{))*`|[A-Za-z_]\w*|\d+(?:\.\d+)?|[()[\]{}.,;:?=<>!&|+*%-])/y;
const UNSAFE_WORD =
  /^(tools|globalThis|global|self|eval|import|this|super|with|class|constructor|prototype|caller|callee|arguments|set(Timeout|Interval))$|^__|StackTrace$|^(?!(Promise|JSON|ALL_TOOLS|Math|String|Error)$)[A-Z]/;
/** After these, a bracket opens a list. After anything else it may look up a property. */
const BEFORE_LIST = ["(", "[", ",", "=", ":", "const"];
const ESCAPES: Record<string, string> = { "\\'": "'", "\\`": "`", "\\$": "$", '"': '\\"', "\n": "\\n", "\t": "\\t" };

function tokenize(code: string): string[] | undefined {
  const tokens: string[] = [];
  for (TOKEN.lastIndex = 0; TOKEN.lastIndex < code.length; ) {
    const match = TOKEN.exec(code);
    if (!match) return undefined;
    if (match[1]) tokens.push(match[1]);
  }
  return tokens;
}

function isString(token = ""): boolean {
  return /^["'`]/.test(token);
}

/** The literal that starts at `start` and fills a call's brackets, and the position of the closing one. */
function readLiteral(tokens: string[], start: number): { args: JsonObject | string; end: number } | undefined {
  let json = "";
  let end = start;
  for (; tokens[end] !== ")"; end++) {
    const [token = "(", next = ""] = [tokens[end], tokens[end + 1]];
    if (token === "(") return undefined;
    if (isString(token)) json += `"${token.slice(1, -1).replace(/\\.|["\n\t]/g, (text) => ESCAPES[text] ?? text)}"`;
    else if (/^[A-Za-z_]/.test(token) && next === ":") json += `"${token}"`;
    else if (token !== "," || !/^[)\]}]$/.test(next)) json += token;
  }
  try {
    // In a script, this key would lend the object properties that JSON does not show.
    const args: unknown = JSON.parse(json || "{}", (key, value) => (key === "__proto__" ? JSON.parse("") : value));
    return typeof args === "string" || isJsonObject(args) ? { args, end } : undefined;
  } catch {
    return undefined;
  }
}

function isSafe(tokens: string[], at: number): boolean {
  const [token = "", next] = [tokens[at], tokens[at + 1]];
  // A quoted or computed key in a pattern looks up a property too.
  if (next === ":" && (token === "]" || isString(token))) return false;
  if (token !== "[") return !UNSAFE_WORD.test(token);
  const opensList = BEFORE_LIST.includes(tokens[at - 1] ?? "") && tokens[at - 2] !== ".";
  return opensList || (/^\d+$/.test(next ?? "") && tokens[at + 2] === "]");
}

/** Every call that the script can make, or `undefined` if that cannot be told. */
export function callsInScript(code: string): ScriptCall[] | undefined {
  const tokens = code.length <= MAX_SCRIPT_CHARACTERS && !/<!--|-->/.test(code) ? tokenize(code) : undefined;
  if (!tokens) return undefined;
  const calls: ScriptCall[] = [];
  for (let at = 0; at < tokens.length; at++) {
    const [word, dot, name = "", bracket] = tokens.slice(at, at + 4);
    if (word === "tools" && dot === "." && bracket === "(") {
      const literal = readLiteral(tokens, at + 4);
      calls.push({ name, args: literal?.args });
      at = literal?.end ?? at + 3;
    } else if (!isSafe(tokens, at)) {
      return undefined;
    }
  }
  return calls;
}
