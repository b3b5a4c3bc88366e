import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repositoryWith, sh } from "../../../test/support/git.js";
import { indexedPaths } from "./git-index.js";

const read = (index: Buffer) => [...indexedPaths(index)].map((entry) => entry.path);

test.each([2, 3, 4])("reads an index of version %i, and survives any cut of it", (version) => {
  const long = `d/${"n".repeat(200)}`;
  const { path } = repositoryWith(`mkdir d; touch a ab d/x ${long} z`);
  sh(path, `${version > 2 ? "touch later; git add -N later;" : ""} git update-index --index-version ${version}`);
  const index = readFileSync(join(path, ".git/index"));
  expect(index.readUInt32BE(4)).toBe(version);
  const paths = sh(path, "git ls-files").split("\n");
  expect(read(index)).toEqual(paths);
  for (let size = 0; size < index.length; size++)
    expect(paths).toEqual(expect.arrayContaining(read(index.subarray(0, size))));
});
