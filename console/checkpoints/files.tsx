import { FileDirectoryFillIcon, FileDirectoryIcon, FileIcon, FileSymlinkFileIcon } from "@primer/octicons-react";
import { useInfiniteQuery } from "@tanstack/react-query";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Fragment, type ReactNode, useEffect, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { encodePath } from "../../src/client/address";
import type { WorkspacePlace } from "../../src/client/calls/workspaces";
import type { FolderEntry } from "../../src/client/wire/workspaces";
import { api } from "../api/client";
import { reveal } from "../code/unseen";
import { useParameters, withQuery } from "../shell/location";
import { bytes, count } from "../ui/format";
import { Empty, Failure, Loading, Problem } from "../ui/states";
import { FileView } from "./file-view";
import { decodePath, displayPath } from "./paths";

const ROW_HEIGHT = 36;
/** A large folder shows these while the rest is read. */
const FIRST_ENTRIES = 1000;
const MORE_ENTRIES = 10_000;

interface Props {
  /** The checkpoint's path in the console. */
  here: string;
  place: WorkspacePlace;
}

function EntryRow({ here, entry }: { here: string; entry: FolderEntry }): ReactNode {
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
function Listing({ here, entries, whole }: { here: string; entries: FolderEntry[]; whole: boolean }): ReactNode {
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
          {!whole && " so far"}
        </span>
      </div>
      {shown.length === 0 && whole && (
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
              <EntryRow here={here} entry={shown[index] as FolderEntry} />
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}

function Folder({ here, place, folder }: Props & { folder: string }): ReactNode {
  const { data, error, hasNextPage, isFetching, fetchNextPage, refetch } = useInfiniteQuery({
    queryKey: ["fixed", here, "folder", folder],
    initialPageParam: "",
    queryFn: ({ pageParam: after, signal }) =>
      api
        .with({ signal })
        .workspace(place)
        .list(decodePath(folder), { after, limit: after ? MORE_ENTRIES : FIRST_ENTRIES }),
    getNextPageParam: ({ next }) => next,
    staleTime: Number.POSITIVE_INFINITY,
  });
  useEffect(() => {
    if (hasNextPage && !isFetching && !error) void fetchNextPage();
  });
  const entries = useMemo(
    () =>
      data?.pages
        .flatMap((page) => page.entries)
        .sort((a, b) => Number(b.type === "directory") - Number(a.type === "directory")),
    [data],
  );
  if (!entries) return error ? <Failure error={error} retry={() => refetch()} /> : <Loading />;
  return (
    <>
      <Problem error={error} />
      <Listing key={folder} here={here} entries={entries} whole={!hasNextPage} />
    </>
  );
}

export function Files({ here, place, children }: Props & { children: ReactNode }): ReactNode {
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
        <FileView path={api.workspace(place).file(decodePath(file))} name={displayPath(parts.at(-1) ?? "")} />
      ) : (
        <Folder here={here} place={place} folder={folder} />
      )}
    </>
  );
}
