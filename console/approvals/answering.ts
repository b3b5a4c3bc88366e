import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Run } from "../../src/client/wire/runs";
import { isJsonObject } from "../../src/platform/json";
import { api } from "../api/client";
import { POLL_MS, startRun, useAction } from "../api/queries";
import { readThread } from "../threads/thread";
import type { Ask, KeptAsk } from "./asks";

const RUNS_SEARCHED = 50;
const INTERRUPT_ID = /^[0-9a-f-]{32,36}$/;

export interface Taken {
  run: Run;
  value: unknown;
}

export interface Answering {
  send(value: unknown): void;
  busy: boolean;
  /** The answer that counts, whoever gave it. */
  taken: Taken | undefined;
  /** Whether it takes no answer now. It may be closed with none, as by a rewind. */
  closed: boolean;
  /** Whether it is not yet known what closed it. */
  looking: boolean;
  /** Whether an answer was given on this page, and the thread did not take it. */
  lost: boolean;
  error: Error | null;
}

/** The interrupt is named and the thread must not have moved, so it never answers another question than was seen. */
async function answer({ thread, interrupt }: Ask, value: unknown, key: string): Promise<Run> {
  const { thread_id, state_updated_at, metadata } = thread;
  if ((await readThread(thread_id)).state_updated_at !== state_updated_at) {
    throw new Error("The thread has moved on since this was shown. Your answer was not sent.");
  }
  return startRun(thread_id, key, {
    assistant_id: metadata.assistant_id ?? metadata.graph_id ?? "",
    multitask_strategy: "reject",
    ...(interrupt ? { command: { resume: { [interrupt.id]: value } }, strict_resume: true } : { input: null }),
  });
}

function answerIn(run: Run, { thread, interrupt }: Ask): Taken[] {
  const { command, input } = run.kwargs;
  if (Date.parse(run.created_at) < Date.parse(thread.state_updated_at)) return [];
  if (!interrupt) return input ? [] : [{ run, value: null }];
  const resume = isJsonObject(command) ? command.resume : undefined;
  if (isJsonObject(resume) && Object.hasOwn(resume, interrupt.id)) return [{ run, value: resume[interrupt.id] }];
  const namesOthers = isJsonObject(resume) && Object.keys(resume).some((key) => INTERRUPT_ID.test(key));
  return resume === undefined || namesOthers ? [] : [{ run, value: resume }];
}

function hasFailed({ run }: Taken): boolean {
  return !["pending", "running", "success"].includes(run.status);
}

/** An answer whose run failed or was stopped may have left the question open for another. */
async function findTaken(ask: Ask): Promise<Taken | null> {
  const runs = await api.runs.list(ask.thread.thread_id, { limit: RUNS_SEARCHED });
  const newestFirst = runs.flatMap((run) => answerIn(run, ask));
  return newestFirst.findLast((taken) => !hasFailed(taken)) ?? newestFirst[0] ?? null;
}

export function useAnswering(ask: KeptAsk): Answering {
  const { key, open, round } = ask;
  const [given, setGiven] = useState<{ round: number; value: unknown; run?: Run }>();
  const sending = useAction(async (value: unknown, once) => {
    setGiven({ round, value });
    setGiven({ round, value, run: await answer(ask, value, `${once}-${round}`) });
  });
  const mine = given?.round === round ? given : undefined;
  const lookup = useQuery({
    queryKey: ["fixed", "taken", key, ask.thread.state_updated_at, round, open, mine?.run?.run_id],
    queryFn: () => findTaken(ask),
    enabled: !open || Boolean(mine?.run),
    refetchInterval: ({ state }) => (open || state.error ? POLL_MS : false),
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const accepted = mine?.run && { run: mine.run, value: mine.value };
  const found = lookup.data ?? accepted;
  const taken = found && !(open && hasFailed(found)) ? found : undefined;
  const closed = !open || Boolean(taken);
  const looking = closed && !taken && lookup.isPending;
  // After a lost reply, the run is known only by what it says.
  const isMine = JSON.stringify(taken?.value) === JSON.stringify(mine?.value);
  return {
    send: sending.mutate,
    busy: sending.isPending,
    taken,
    closed,
    looking,
    lost: closed && !looking && Boolean(mine) && !isMine,
    error: closed ? null : sending.error,
  };
}
