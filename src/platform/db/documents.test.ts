import fc from "fast-check";
import { expect, test } from "vitest";
import type { Queryable } from "./database.js";
import { DocumentReader, DocumentWriter, type NewParts } from "./documents.js";

const rows = Array.from({ length: 5000 }, (_, id) => ({ id, note: `row ${id} `.repeat(12) }));

function charactersIn(parts: NewParts): number {
  return [...parts.values()].join("").length;
}

test("a long list reads back as its JSON would, whatever is in it", async () => {
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(undefined, [[1], []], "x".repeat(600)));
  const readsBack = fc.asyncProperty(fc.array(fc.tuple(fc.nat(1100), odd)), async (insertions) => {
    const list: unknown[] = rows.slice(0, 1100);
    for (const [index, item] of insertions) list.splice(index, 0, item);
    const parts: NewParts = new Map();
    const root = JSON.parse(new DocumentWriter().encode({ list }, parts));
    const query = async () => [...parts].map(([digest, json]) => ({ digest, body: Buffer.from(json) }));
    const read = await new DocumentReader({ query } as unknown as Queryable, "thread").read(root);
    expect(JSON.stringify(read)).toBe(JSON.stringify({ list }));
  });
  await fc.assert(readsBack, { seed: 1, numRuns: 20 });
});

test("a long list of short items takes few parts, and a change to it stores little", () => {
  const writer = new DocumentWriter();
  const stored = (list: unknown[]): NewParts => {
    const parts: NewParts = new Map();
    writer.encode(list, parts);
    return parts;
  };
  const first = stored(rows);
  expect(first.size).toBeLessThan(rows.length / 10);
  const added = { id: -1 };
  for (const changed of [[added, ...rows], rows.slice(3), rows.with(2500, added)]) {
    expect(charactersIn(stored(changed))).toBeLessThan(charactersIn(first) / 15);
  }
  expect(charactersIn(stored([...rows, added]))).toBeLessThan(1000);
});
