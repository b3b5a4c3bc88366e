import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { compress, compressedBody } from "./compression.js";
import type { Database } from "./database.js";
import { DocumentReader, DocumentWriter } from "./documents.js";
import { fromSearchable, toSearchable } from "./lossless.js";
import { MIGRATIONS, migrate } from "./migrate.js";

const awkward = fc.string({
  unit: fc.constantFrom("\0", "\ud800", "\udc00", "\ufdd0", "0", "\\", "u", '"', "😀"),
  maxLength: 200,
});
const { value: json } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    awkward,
    fc.constantFrom(null, true, 1.5, 1e300),
    fc.array(tie("value"), { maxLength: 20, size: "max" }),
    fc.dictionary(fc.oneof(awkward, fc.constant("__proto__")), tie("value"), { maxKeys: 4, noNullPrototype: true }),
  ),
}));

describe.each(["embedded", "postgres"] as const)("on the %s database", (kind) => {
  let db: Database;
  const threadId = randomUUID();
  beforeAll(async () => {
    db = await openDatabase(kind);
    await Promise.all([migrate(db), migrate(db), migrate(db)]);
    await db.query("INSERT INTO tidemark.threads (thread_id, owner, metadata) VALUES ($1, 'a', '{}')", [threadId]);
    return () => db.close();
  });
  const save = async (writer: DocumentWriter, document: unknown) => {
    const parts = new Map();
    const root = writer.encode(document, parts);
    await db.query(
      `INSERT INTO tidemark.parts SELECT $1, digest, ${compressedBody("body")}
       FROM unnest($2::text[], $3::text[]) AS part (digest, body) ON CONFLICT DO NOTHING`,
      [threadId, [...parts.keys()], [...parts.values()].map(compress)],
    );
    return { root: JSON.parse(root), bytes: [root, ...parts.values()].join("").length };
  };

  test("a transaction that throws leaves nothing and runs no callback", async () => {
    let called = false;
    const failing = db.transaction(async (tx) => {
      tx.afterCommit(() => {
        called = true;
      });
      await tx.query("DELETE FROM tidemark.threads");
      await tx.query("SELECT 1 / 0");
    });
    await expect(failing).rejects.toThrow("division by zero");
    expect([called, await db.query("SELECT count(*) FROM tidemark.threads")]).toEqual([false, [{ count: 1 }]]);
  });

  test("any JSON comes back unchanged from jsonb and from a document", () =>
    fc.assert(
      fc.asyncProperty(json, async (value) => {
        const [row] = await db.query("SELECT $1::text::jsonb AS stored", [toSearchable({ value })]);
        expect(fromSearchable(row.stored)).toEqual({ value });
        const { root } = await save(new DocumentWriter(), value);
        expect(JSON.stringify(await new DocumentReader(db, threadId).read(root))).toBe(JSON.stringify(value));
      }),
      { seed: 1, numRuns: 100 },
    ));

  test("adding to a long list stores little more than the addition", async () => {
    const writer = new DocumentWriter();
    const reader = new DocumentReader(db, threadId);
    const messages = Array.from({ length: 250 }, (_, n) => ({ content: `${n}`.padEnd(1000, ".") }));
    await save(writer, { turn: 0, messages });
    for (let turn = 1; turn < 25; turn++) {
      messages.push({ content: `added ${turn}`.padEnd(1000, ".") });
      const { root, bytes } = await save(writer, { turn, messages });
      expect(bytes).toBeLessThan(2500);
      expect(await reader.read(root)).toEqual({ turn, messages });
    }
  });

  test("a damaged part is noticed", async () => {
    const { root } = await save(new DocumentWriter(), "x".repeat(500));
    await db.query("UPDATE tidemark.parts SET body = $1 WHERE digest = $2", [Buffer.from('{"v":"y"}'), root]);
    await expect(new DocumentReader(db, threadId).read(root)).rejects.toThrow("missing or damaged");
  });

  test("an older release runs on an additive migration, and is refused by any other", async () => {
    const additive = {
      version: 900,
      name: "column",
      additive: true,
      sql: "ALTER TABLE tidemark.threads ADD extra text",
    };
    const broken = {
      version: 901,
      name: "broken",
      additive: false,
      sql: "CREATE TABLE tidemark.half (); SELECT 1 / 0",
    };
    await migrate(db, [...MIGRATIONS, additive]);
    await expect(migrate(db, [...MIGRATIONS, additive, broken])).rejects.toThrow("division by zero");
    await migrate(db);
    await migrate(db, [...MIGRATIONS, additive, { ...broken, name: "reshape", sql: "CREATE TABLE tidemark.half ()" }]);
    await expect(migrate(db)).rejects.toThrow(/schema version 901 \(reshape\).*Upgrade Tidemark/);
  });
});
