import { GitCommitIcon, PinIcon } from "@primer/octicons-react";
import { useInfiniteQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useState } from "react";
import { Link } from "wouter";
import type { Run } from "../../src/client/wire/runs";
import type { Checkpoint } from "../../src/client/wire/state";
import { api } from "../api/client";
import { runName } from "../conversation/sidebar";
import { useParameters, withQuery } from "../shell/location";
import type { ThreadSummary } from "../threads/thread";
import { bytes, shortId, Time } from "../ui/format";
import { Empty, Loading, Problem } from "../ui/states";
import { CheckpointDetail, KINDS } from "./detail";

export const CHECKPOINTS_AT_ONCE = 100;

function Entry({
  checkpoint,
  run,
  branches,
}: {
  checkpoint: Checkpoint;
  run: Run | undefined;
  branches: boolean;
}): ReactNode {
  const { checkpoint_id, parent_id, kind, current, pinned, files_removed, added_size, created_at } = checkpoint;
  return (
    <>
      <span className="row unwrapped">
        <strong className="clipped grow">{kind === "turn" && run ? runName(run) : KINDS[kind]}</strong>
        {pinned && <PinIcon aria-label="Pinned" />}
        {current && <span className="label accent">Current</span>}
        {files_removed && <span className="label">Files removed</span>}
      </span>
      <span className="row unwrapped muted small">
        <span className="grow">
          <span className="mono">{shortId(checkpoint_id)}</span> · <Time at={created_at} />
          {branches && parent_id && ` · from ${shortId(parent_id)}`}
        </span>
        {added_size !== null && (
          <span className="mono whole" title="Added to the store">
            +{bytes(added_size)}
          </span>
        )}
      </span>
    </>
  );
}

interface Props {
  thread: ThreadSummary;
  newest: Checkpoint[];
  runs: Run[];
  selectedId: string | undefined;
}

export function Checkpoints({ thread, newest, runs, selectedId }: Props): ReactNode {
  const base = `/threads/${thread.thread_id}/checkpoints`;
  const [{ view }] = useParameters();
  const [wantsOlder, setWantsOlder] = useState(false);
  const nextAfter = (page: Checkpoint[]): string | undefined => page[CHECKPOINTS_AT_ONCE - 1]?.checkpoint_id;
  const start = nextAfter(newest);
  const older = useInfiniteQuery({
    queryKey: ["live", base, start],
    enabled: wantsOlder && Boolean(start),
    initialPageParam: start,
    queryFn: ({ pageParam }) =>
      api.checkpoints.list(thread.thread_id, { limit: CHECKPOINTS_AT_ONCE, before: pageParam }),
    getNextPageParam: nextAfter,
  });
  const all = [...newest, ...(older.data?.pages.flat() ?? [])];
  const selected = all.find(({ checkpoint_id, current }) => (selectedId ? checkpoint_id === selectedId : current));
  const hasMore = older.data ? older.hasNextPage : Boolean(start);
  const more = (): unknown => (wantsOlder ? older.fetchNextPage() : setWantsOlder(true));

  // A link may name a checkpoint that is further back.
  const seeking = !selected && hasMore && !older.error;
  useEffect(() => {
    if (seeking && !older.isFetching) more();
  });

  if (all.length === 0)
    return (
      <Empty icon={GitCommitIcon} title="No checkpoints yet">
        <p>One is stored after each step of a run.</p>
      </Empty>
    );
  return (
    <div className="with-timeline">
      <nav aria-label="Checkpoints" className="stack tight">
        <ol className="timeline">
          {all.map((checkpoint, index) => (
            <li key={checkpoint.checkpoint_id} className={checkpoint.files_removed ? "gone" : undefined}>
              <Link
                href={withQuery(`${base}/${checkpoint.checkpoint_id}`, { view })}
                aria-current={checkpoint === selected}
              >
                <Entry
                  checkpoint={checkpoint}
                  run={runs.find(({ run_id }) => run_id === checkpoint.run_id)}
                  branches={index + 1 < all.length && all[index + 1]?.checkpoint_id !== checkpoint.parent_id}
                />
              </Link>
            </li>
          ))}
        </ol>
        <Problem error={older.error} />
        {hasMore && (
          <button type="button" onClick={more}>
            Show older
          </button>
        )}
      </nav>
      {selected && (
        <CheckpointDetail
          key={selected.checkpoint_id}
          thread={thread}
          checkpoint={selected}
          parent={all.find(({ checkpoint_id }) => checkpoint_id === selected.parent_id)}
        />
      )}
      {!selected &&
        (seeking ? (
          <Loading />
        ) : (
          <Empty title="There is no such checkpoint">
            <p>A run's steps are dropped when it ends.</p>
          </Empty>
        ))}
    </div>
  );
}
