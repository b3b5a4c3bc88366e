import { FileBinaryIcon } from "@primer/octicons-react";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import type { Excerpt } from "../api/downloads";
import { readStart } from "../api/downloads";
import { Highlighted } from "../code/highlight";
import { revealInFile } from "../code/unseen";
import { DownloadButton } from "../ui/action-button";
import { bytes } from "../ui/format";
import { Empty, Loaded } from "../ui/states";

const MAX_BYTES = 1024 * 1024;
const MAX_LINES = 20_000;

function Picture({ content, name, onError }: { content: Excerpt; name: string; onError(): void }): ReactNode {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    // A browser tells these kinds of picture apart by their bytes, and never takes this type for SVG or HTML.
    const made = URL.createObjectURL(new Blob([content.bytes], { type: "image/png" }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [content]);
  return (
    <div className="blank">
      <img className="picture" src={url} alt={name} onError={onError} />
    </div>
  );
}

function Text({ content, name }: { content: Excerpt; name: string }): ReactNode {
  const all = useMemo(
    () => revealInFile(new TextDecoder().decode(content.bytes)).replace(/\n$/, "").split("\n"),
    [content],
  );
  const lines = all.slice(0, MAX_LINES);
  return (
    <>
      {(content.cut || all.length > MAX_LINES) && (
        <p className="flash attention">Only the start of this file is shown. The download has all of it.</p>
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls sideways, and a keyboard must reach it */}
      <section className="source" tabIndex={0} aria-label={`Contents of ${name}`}>
        <pre className="gutter" aria-hidden="true">
          {lines.map((_, index) => index + 1).join("\n")}
        </pre>
        <pre>
          <Highlighted text={lines.join("\n")} name={name} />
        </pre>
      </section>
    </>
  );
}

function Contents({ content, name }: { content: Excerpt; name: string }): ReactNode {
  const [broken, setBroken] = useState(false);
  if (content.bytes.length === 0) return <Empty icon={FileBinaryIcon} title="This file is empty" />;
  if (/\.(png|jpe?g|gif|webp)$/i.test(name) && !content.cut && !broken)
    return <Picture content={content} name={name} onError={() => setBroken(true)} />;
  if (content.bytes.subarray(0, 8000).includes(0)) return <Empty icon={FileBinaryIcon} title="This is a binary file" />;
  return <Text content={content} name={name} />;
}

export function FileView({ path, name }: { path: string; name: string }): ReactNode {
  const file = useQuery({
    queryKey: ["fixed", path],
    queryFn: ({ signal }) => readStart(path, MAX_BYTES, signal),
    staleTime: Number.POSITIVE_INFINITY,
  });
  return (
    <div className="box">
      <div className="box-head">
        <span className="muted grow">
          {file.data && `${file.data.cut ? "Over " : ""}${bytes(file.data.bytes.length)}`}
        </span>
        <DownloadButton path={path} name={name}>
          File
        </DownloadButton>
      </div>
      <Loaded query={file}>{(content) => <Contents key={path} content={content} name={name} />}</Loaded>
    </div>
  );
}
