import { existsSync, rmSync } from "node:fs";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";

/** LangGraph's own PostgreSQL saver. It fails once whenever the file `SAVER_FAULT` is there. */
export async function open() {
  const saver = PostgresSaver.fromConnString(process.env.SAVER_URL ?? "");
  await saver.setup();
  const put = saver.put.bind(saver);
  saver.put = (config, checkpoint, metadata, versions) => {
    const fault = process.env.SAVER_FAULT ?? "";
    if (metadata.step !== 2 || !existsSync(fault)) return put(config, checkpoint, metadata, versions);
    rmSync(fault);
    return Promise.reject(new Error("The connection was lost."));
  };
  return saver;
}

export const notASaver = { getTuple() {} };
