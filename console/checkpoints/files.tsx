import { FileDirectoryFillIcon, FileDirectoryIcon, FileIcon, FileSymlinkFileIcon } from "@primer/octicons-react";
import { useQuery } from "@tanstack/react-query";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Fragment, type ReactNode, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { api } from "../api/http";
import { reveal } from "../code/unseen";
import { useParameters, withQuery } from "../shell/location";
import { bytes, count } from "../ui/format";
import { Empty, Loaded } from "../ui/states";
import { FileView } from "./file-view";
import { displayPath, encodePath } from "./paths";

const ROW_HEIGHT = 36;

interface Entry {
  path: string;
  name: string;
  type: "directory" | "file" | "symlink";
  size: number;
  target?: string;
}

async function readFolder(here: string, folder: string, signal: AbortSignal): Promise<Entry[]> {
  let all: Entry[] = [];
  for (let after = ""; ; ) {
    const path = `${here}/workspace/tree?limit=10000&path=${folder}${after}`;
    const { entries, next } = await api<{ entries: Entry[]; next: string | null }>(path, { signal });
    all = all.concat(entries);
    if (next === null) return all.sort((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
    after = `&after=${encodePath(next)}`;
  }
}

function EntryRow({ here, entry }: { here: string; entry: Entry }): ReactNode {
  const name = reveal(entry.name);
  if (entry.target !== undefined)
    return (
      <>
        <FileSymlinkFileIcon />
        <span className="clipped">
          {name} <span className="muted">→ {reveal(entry.target)}</span>
        </span>
      </>
    );
  const isFolder = entry.type === "directory";
  return (
    <>
      {isFolder ? <FileDirectoryFillIcon className="folder" /> : <FileIcon />}
      <Link
        className="clipped grow"
        href={withQuery(here, { view: "files", [isFolder ? "folder" : "file"]: encodePath(entry.path) })}
      >
        {name}
      </Link>
      {!isFolder && <span className="muted small whole">{bytes(entry.size)}</span>}
    </>
  );
}

/** Only the rows in view are drawn. */
function Listing({ here, entries }: { here: string; entries: Entry[] }): ReactNode {
  const [filter, setFilter] = useState("");
  const shown = useMemo(
    () => entries.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase())),
    [entries, filter],
  );
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useVirtualizer({
    count: shown.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 12,
  });
  return (
    <div className="box">
      <div className="box-head">
        <input
          data-main-field
          className="grow"
          type="search"
          aria-label="Filter this folder"
          placeholder="Filter this folder"
          value={filter}
          onChange={(event) => setFilter(event.target.value)}
        />
        <span className="muted whole" role="status">
          {count(shown.length, "entry", "entries")}
        </span>
      </div>
      {shown.length === 0 && (
        <Empty icon={FileDirectoryIcon} title={filter ? "No names match" : "This folder is empty"} />
      )}
      <div className="listing" ref={scroller}>
        <ul aria-label="Files" style={{ height: rows.getTotalSize() }}>
          {rows.getVirtualItems().map(({ index, start }) => (
            <li
              key={index}
              aria-setsize={shown.length}
              aria-posinset={index + 1}
              style={{ top: start, height: ROW_HEIGHT }}
            >
              <EntryRow here={here} entry={shown[index] as Entry} />
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}

function Folder({ here, folder }: { here: string; folder: string }): ReactNode {
  const entries = useQuery({
    queryKey: ["fixed", here, "folder", folder],
    queryFn: ({ signal }) => readFolder(here, folder, signal),
    staleTime: Number.POSITIVE_INFINITY,
  });
  return <Loaded query={entries}>{(all) => <Listing key={folder} here={here} entries={all} />}</Loaded>;
}

/** `here` is the checkpoint's path, in the console and in the API alike. */
export function Files({ here, children }: { here: string; children: ReactNode }): ReactNode {
  const [{ folder = "", file }] = useParameters();
  const parts = (file ?? folder).split("/").filter(Boolean);
  return (
    <>
      <div className="row">
        <nav className="grow crumbs" aria-label="Path">
          <Link href={`${here}?view=files`}>workspace</Link>
          {parts.map((part, index) => {
            const path = parts.slice(0, index + 1).join("/");
            const name = reveal(displayPath(part));
            return (
              <Fragment key={path}>
                {" "}
                /{" "}
                {index + 1 < parts.length ? (
                  <Link href={withQuery(here, { view: "files", folder: path })}>{name}</Link>
                ) : (
                  <span>{name}</span>
                )}
              </Fragment>
            );
          })}
        </nav>
        {children}
      </div>
      {file ? (
        <FileView path={`${here}/workspace/file?path=${file}`} name={displayPath(parts.at(-1) ?? "")} />
      ) : (
        <Folder here={here} folder={folder} />
      )}
    </>
  );
}
