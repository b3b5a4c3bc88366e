import { Annotation, InMemoryStore, StateGraph } from "@langchain/langgraph";

/** Saves its note if it has one, and returns the note that best fits its query. */
export const notes = new StateGraph(Annotation.Root({ note: Annotation, query: Annotation, found: Annotation }))
  .addNode("remember", async ({ note, query }, { store }) => {
    if (note) await store.put(["notes"], note, { text: note });
    return { found: (await store.search(["notes"], { query, limit: 1 }))[0]?.value.text };
  })
  .addEdge("__start__", "remember")
  .compile();

export async function store() {
  const filled = new InMemoryStore();
  await filled.put(["notes"], "old", { text: "from before" });
  return filled;
}
