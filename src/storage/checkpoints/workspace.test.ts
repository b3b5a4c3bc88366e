import fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { folderState, folderWith, noise, writeFiles } from "../../../test/support/folder-state.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { createBucket } from "../../../test/support/minio.js";
import { collect, digestOf } from "../../../test/support/objects.js";
import { createDatabase } from "../../../test/support/postgres.js";
import { CheckpointObjectNotFound } from "../../platform/errors.js";
import { FileCheckpointStore } from "../stores/file.js";
import { PostgresCheckpointStore } from "../stores/postgres.js";
import { S3CheckpointStore } from "../stores/s3.js";
import { Workspace } from "./workspace.js";

const fileStore = () => new FileCheckpointStore({ directory: temporaryFolder() });

test.each([
  ["file", async () => fileStore()],
  ["PostgreSQL", async () => new PostgresCheckpointStore({ url: await createDatabase() })],
  ["S3", async () => new S3CheckpointStore(await createBucket())],
])("captures, restores and reads with the %s store", async (_, open) => {
  const store = await open();
  const folder = folderWith({ "src/a.txt": "one", large: noise(3_000_000) });
  const workspace = new Workspace(folder, { store });
  const first = await workspace.capture();
  writeFiles(folder, { "src/a.txt": "two" });
  const second = JSON.parse(JSON.stringify(await workspace.capture()));
  await workspace.close();

  const elsewhere = join(temporaryFolder(), "new");
  const other = new Workspace(elsewhere, { store });
  await other.restore(second);
  expect(folderState(elsewhere)).toEqual(folderState(folder));
  expect(String(await buffer(other.reader(first).read("src/a.txt")))).toBe("one");
  expect((await collect(store.list(""))).map(({ key }) => key)).toContain(`library/${second.packs[0].digest}`);
  await store.close();
});

test("does not upload a pack that the store has", async () => {
  const store = fileStore();
  const folder = folderWith({ a: noise(1_000_000) });
  const first = await new Workspace(folder, { store }).capture();
  const put = vi.spyOn(store, "put");
  expect(await new Workspace(folder, { store }).capture()).toEqual(first);
  expect(put).not.toHaveBeenCalled();
});

test("stores everything again when a pack of the last capture has vanished", async () => {
  const store = fileStore();
  const folder = folderWith({ a: noise(1_000_000) });
  const workspace = new Workspace(folder, { store });
  const first = await workspace.capture();
  await store.delete(first.packs.map(({ digest }) => `library/${digest}`));
  await expect(new Workspace(temporaryFolder(), { store }).restore(first)).rejects.toBeInstanceOf(
    CheckpointObjectNotFound,
  );
  writeFiles(folder, { b: "new" });
  const copy = temporaryFolder();
  await new Workspace(copy, { store }).restore(await workspace.capture());
  expect(folderState(copy)).toEqual(folderState(folder));
});

test("refuses to capture into a server's store", async () => {
  const store = fileStore();
  await store.put("markers/database", Buffer.from("x"), digestOf(Buffer.from("x")));
  for (const folder of [folderWith({ a: "a" }), temporaryFolder()]) {
    await expect(new Workspace(folder, { store }).capture()).rejects.toThrow("server's checkpoint store");
  }
  expect(await collect(store.list("library/"))).toEqual([]);
});

test("rolls its own folder back, but replaces unrelated files only when told to", async () => {
  const store = fileStore();
  const folder = folderWith({ a: "a" });
  const workspace = new Workspace(folder, { store });
  const ref = await workspace.capture();
  writeFiles(folder, { b: "b" });
  await workspace.restore(ref);
  expect(fs.readdirSync(folder)).toEqual(["a"]);

  const unrelated = folderWith({ thesis: "years of work" });
  const other = new Workspace(unrelated, { store });
  await expect(other.restore(ref)).rejects.toMatchObject({ name: "FolderNotEmpty", kind: "conflict" });
  expect(fs.readdirSync(unrelated)).toEqual(["thesis"]);
  await other.restore(ref, { overwrite: true });
  expect(fs.readdirSync(unrelated)).toEqual(["a"]);
});

test("neither captures nor removes a store inside the folder", async () => {
  const folder = folderWith({ a: "a" });
  const workspace = new Workspace(folder, {
    store: new FileCheckpointStore({ directory: join(folder, "[my] store") }),
  });
  const first = await workspace.capture();
  writeFiles(folder, { a: "b" });
  const second = await workspace.capture();
  expect(second.entries).toBe(1);
  await workspace.restore(first);
  await workspace.restore(second);
  expect(fs.readFileSync(join(folder, "a"), "utf8")).toBe("b");
});

test("applies its options, and names wrong ones", async () => {
  const store = fileStore();
  const folder = folderWith({ small: "1", large: noise(2048) });
  await expect(new Workspace(folder, { store, maxBytes: 1024 }).capture()).rejects.toThrow(
    "Largest: large (2 KiB). Exclude it or raise maxBytes.",
  );
  expect(await new Workspace(folder, { store, maxBytes: 1024, exclude: ["large"] }).capture()).toMatchObject({
    bytes: 1,
  });
  expect(() => new Workspace(folder, {} as never)).toThrow("needs a store");
  expect(() => new Workspace("", { store })).toThrow("needs the path");
  await expect(new Workspace(folder, { store }).restore("ref" as never)).rejects.toThrow("must be an object");
});
