// The configuration's types are inferred from its schemas, and the API report would show them as pages of Zod's
// generics. So the report reads declarations in which each `Written<…>` is spelled out.
import { createRequire } from "node:module";

/** API Extractor's own compiler, whose programs are the only ones that it reads. It comes with no types here. */
const ts = createRequire(import.meta.resolve("@microsoft/api-extractor"))("typescript");
const { NoTruncation, MultilineObjectLiterals, InTypeAlias } = ts.NodeBuilderFlags;
const printer = ts.createPrinter({ removeComments: true });

/** @param {any} node */
const isInferred = (node) => /\bWritten</.test(node.getText());

/**
 * @param {any} checker
 * @param {any} node A statement of a declaration file.
 * @returns {string} Its text, with plain members if it is an inferred type.
 */
function spelledOut(checker, node) {
  const isAlias = ts.isTypeAliasDeclaration(node);
  if (!(isAlias || ts.isInterfaceDeclaration(node)) || node.typeParameters || !isInferred(node))
    return node.getFullText();
  /** @type {(type: any, flags?: number) => string} */
  const print = (type, flags = 0) => {
    const typeNode = checker.typeToTypeNode(type, node, NoTruncation | MultilineObjectLiterals | flags);
    return printer.printNode(ts.EmitHint.Unspecified, typeNode, node.getSourceFile());
  };
  const head = node.getSourceFile().text.slice(node.pos, node.name.end);
  const type = checker.getTypeAtLocation(node);
  if (isAlias) return `${head} = ${print(type, InTypeAlias)};`;

  /** @type {any[]} */
  const bases = (node.heritageClauses?.[0].types ?? []).filter((/** @type {any} */ base) => !isInferred(base));
  /** @type {any[]} */
  const members = type.getProperties();
  const lines = members.flatMap((member) => {
    if (bases.some((base) => checker.getTypeAtLocation(base).getProperty(member.name))) return [];
    const comment = ts.displayPartsToString(member.getDocumentationComment(checker));
    const optional = member.flags & ts.SymbolFlags.Optional ? "?" : "";
    const line = `${member.name}${optional}: ${print(checker.getTypeOfSymbolAtLocation(member, node))};`;
    return comment ? [`/** ${comment} */`, line] : [line];
  });
  const heritage = bases.length > 0 ? ` extends ${bases.map((base) => base.getText()).join(", ")}` : "";
  return `${head}${heritage} {\n${lines.join("\n").replace(/^/gm, "    ")}\n}`;
}

/**
 * @param {import("@microsoft/api-extractor").CompilerState} state
 * @returns {import("@microsoft/api-extractor").CompilerState} The same program, with its inferred types spelled out.
 */
export function withPlainTypes(state) {
  /** @type {any} */
  const program = state.program;
  const options = program.getCompilerOptions();
  const host = ts.createCompilerHost(options);
  host.getSourceFile = (/** @type {string} */ path, /** @type {unknown} */ version) => {
    const file = program.getSourceFile(path);
    if (!file || program.isSourceFileFromExternalLibrary(file) || !/\bWritten</.test(file.text)) return file;
    const statements = file.statements.map((/** @type {any} */ node) => spelledOut(program.getTypeChecker(), node));
    return ts.createSourceFile(path, statements.join(""), version);
  };
  return { program: ts.createProgram(program.getRootFileNames(), options, host) };
}
