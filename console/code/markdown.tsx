// Agents write this text. Its HTML stays text, its images become links, and links lead only to the web or to mail.
import { ImageIcon } from "@primer/octicons-react";
import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Spinner } from "../ui/states";
import { Code, Highlighted } from "./highlight";
import { useTree } from "./markdown-tree";
import type { Tree } from "./markdown-worker";

const MAX_CHARACTERS = 100_000;
/** No text this short can keep the parser for long. */
const SHORT = 800;

function Outward({ href, children }: { href?: string; children?: ReactNode }): ReactNode {
  if (!href) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
    </a>
  );
}

/** A message's headings are no part of the page's outline. */
function Heading({ children }: { children?: ReactNode }): ReactNode {
  return <p className="heading">{children}</p>;
}

const COMPONENTS: Components = {
  a: Outward,
  img: ({ src, alt }) => (
    <Outward href={src}>
      <ImageIcon /> {alt || "Image"} (not loaded)
    </Outward>
  ),
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label="Done" />,
  pre: ({ children }) => <pre className="code">{children}</pre>,
  code: ({ className = "", children }) => (
    <code>
      <Highlighted text={String(children ?? "")} name={className.replace("language-", "")} />
    </code>
  ),
  h1: Heading,
  h2: Heading,
  h3: Heading,
  h4: Heading,
  h5: Heading,
  h6: Heading,
};

function keepOutward(url: string): string | undefined {
  return /^(https?:\/\/|mailto:)/i.test(url) ? url : undefined;
}

const Drawn = memo(function Drawn({ text = "", tree }: { text?: string; tree?: Tree }): ReactNode {
  // Drawing changes a tree, so it gets a copy.
  const plugins = tree ? [() => () => structuredClone(tree)] : [];
  return (
    <div className="markdown">
      <ReactMarkdown
        remarkPlugins={[remarkGfm]}
        rehypePlugins={plugins}
        components={COMPONENTS}
        urlTransform={keepOutward}
      >
        {text}
      </ReactMarkdown>
    </div>
  );
});

function Long({ text }: { text: string }): ReactNode {
  const tree = useTree(text);
  if (tree === "refused") return <Code text={text} />;
  if (tree !== "parsing") return <Drawn tree={tree} />;
  return (
    <>
      <Drawn text={text.slice(0, SHORT)} />
      <Spinner />
    </>
  );
}

export function Markdown({ text }: { text: string }): ReactNode {
  if (text.length > MAX_CHARACTERS) return <Code text={text} />;
  return text.length > SHORT ? <Long text={text} /> : <Drawn text={text} />;
}
