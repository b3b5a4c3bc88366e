// Turns Markdown into its tree, away from the page. A few kilobytes of the wrong marks take the parser minutes.
import ReactMarkdown from "react-markdown";
import remarkGfm from "remark-gfm";

const MAX_DEPTH = 100;

export interface Tree {
  type: string;
  children?: Tree[];
}

function fits({ children = [] }: Tree, depth: number): boolean {
  return depth > 0 && children.every((child) => fits(child, depth - 1));
}

function parse(text: string): Tree | undefined {
  let parsed: Tree | undefined;
  // The elements are made on the page, so nothing is left to make them from here.
  const takeTree = () => (tree: Tree) => {
    parsed = tree;
    return { type: "root", children: [] };
  };
  ReactMarkdown({ children: text, remarkPlugins: [remarkGfm], rehypePlugins: [takeTree] });
  return parsed && fits(parsed, MAX_DEPTH) ? parsed : undefined;
}

self.onmessage = ({ data }: MessageEvent<string>) => {
  postMessage("started");
  postMessage(parse(data));
};
