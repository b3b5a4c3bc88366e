import { expect, test } from "vitest";
import { GRAPHS, Server, tidemark } from "../support/server.js";

test("a search and a count look through all of a long conversation", async () => {
  const server = await Server.start({ graphs: { echo: `${GRAPHS}:echo` } });
  const ids = [];
  for (const opening of ["Needle", `${"hay ".repeat(1000)}Needle`, "hay ".repeat(1000)]) {
    ids.push(await server.thread());
    for (const content of [opening, opening.endsWith("Needle") ? "Found" : "Not"])
      await server.turn(ids.at(-1), "echo", content);
  }
  const values = { messages: [{ type: "ai", content: "Found" }] };
  for (const filter of [{ values }, { query: "NEEDLE" }, { values, query: "needle" }]) {
    const ask = async (route: string) => (await server.fetch(`/threads/${route}`, { json: filter })).json();
    expect((await ask("search")).map(({ thread_id }) => thread_id)).toEqual([ids[1], ids[0]]);
    expect(await ask("count")).toBe(2);
  }
  const listed = await tidemark(["threads", "ls", "--limit", "2", "--url", server.url]);
  expect(listed.stderr).toContain("There may be more");
});
