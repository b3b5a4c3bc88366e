import { useEffect, useRef, useState } from "react";
import type { Tree } from "./markdown-worker";

/** The build gives the name of the worker's file. */
declare const MARKDOWN_WORKER: string;
const DEADLINE_MS = 5000;

let worker: Worker | undefined;
let queue: Promise<unknown> = Promise.resolve();

function parse(text: string): Promise<Tree | undefined> {
  worker ??= new Worker(new URL(MARKDOWN_WORKER, import.meta.url));
  const parser = worker;
  return new Promise((resolve) => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    function giveUp(event?: Event): void {
      event?.preventDefault();
      clearTimeout(timer);
      parser.terminate();
      worker = undefined;
      resolve(undefined);
    }
    parser.onerror = giveUp;
    parser.onmessage = ({ data }: MessageEvent<Tree | "started" | undefined>) => {
      clearTimeout(timer);
      // The time that the worker takes to load is not the text's.
      if (data === "started") timer = setTimeout(giveUp, DEADLINE_MS);
      else resolve(data);
    };
    parser.postMessage(text);
  });
}

/** The tree of `text`, or of an earlier text while that is parsed. A text that is replaced before its turn is skipped. */
export function useTree(text: string): Tree | "parsing" | "refused" {
  const [tree, setTree] = useState<Tree | "parsing" | "refused">("parsing");
  const refused = useRef<string>(undefined);
  useEffect(() => {
    let wanted = true;
    queue = queue.then(async () => {
      if (!wanted || (refused.current && text.startsWith(refused.current))) return;
      const parsed = await parse(text).catch(() => undefined);
      if (!parsed) refused.current = text;
      setTree(parsed ?? "refused");
    });
    return () => {
      wanted = false;
    };
  }, [text]);
  return tree;
}
