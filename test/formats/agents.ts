// What the data in this folder was made with, and is opened with.

import { startScriptedModel } from "../../src/testing/index.js";
import { bash, GRAPHS, MODEL_KEY, type Server } from "../support/server.js";

/** Where the server that made the data kept its folders. Nothing is there when the data is opened. */
export const HOME = "/srv";

export const config = {
  agents: {
    coder: { type: "claude", repository: { url: `file://${HOME}/shop` } },
    careful: { type: "claude", requireApproval: ["Bash"] },
    shell: { type: "command" },
  },
  graphs: { ask: `${GRAPHS}:ask` },
  company: true,
};

/** Runs each message with the Bash tool, and answers with the output. */
export function startModel() {
  return startScriptedModel(
    ({ prompt, step, toolResults }) => (step === 0 ? bash(prompt) : `It printed: ${toolResults[0]?.content}`),
    { apiKey: MODEL_KEY },
  );
}

/** A GET, or with `json` a POST, and what it gave when the data was made. */
export interface Reading {
  path: string;
  json?: object;
  answer?: unknown;
}

export async function read(server: Server, { path, json }: Reading): Promise<unknown> {
  const response = await server.fetch(path, { json });
  if (!response.ok) throw new Error(`${path} gave ${response.status}: ${await response.text()}`);
  return response.headers.get("content-type")?.startsWith("application/json") ? response.json() : response.text();
}
