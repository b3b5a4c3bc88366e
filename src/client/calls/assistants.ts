import type { z } from "zod";
import { route } from "../address.js";
import type { Connection } from "../connection.js";
import { type Range, readList } from "../paging.js";
import type { Assistant, Drawing, Schemas, search } from "../wire/assistants.js";

/** An agent's name stands for the id of its own assistant. */
export function assistantCalls(server: Connection) {
  return {
    search: (query: Omit<z.input<typeof search>, "select"> & Range): Promise<Assistant[]> =>
      readList<Assistant>(server, "POST", "/assistants/search", query, { id: "assistant_id" }),
    get: (id: string): Promise<Assistant> => server.json("GET", route`/assistants/${id}`),
    schemas: (id: string): Promise<Schemas> => server.json("GET", route`/assistants/${id}/schemas`),
    drawing: (id: string): Promise<Drawing> => server.json("GET", route`/assistants/${id}/graph`),
  };
}
