import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/folder-state.js";
import { Transcripts } from "./transcripts.js";

test("a rewind cuts what was added, and removes a transcript that is new or is no longer the one that was marked", () => {
  const line = '{"id":"one"}\n';
  const names = ["grown", "same", "shorter", "longer"];
  const folder = folderWith(Object.fromEntries(names.map((name) => [`${name}.jsonl`, line])));
  const transcripts = new Transcripts([folder, join(folder, "absent")]);
  transcripts.mark();
  appendFileSync(join(folder, "grown.jsonl"), '{"id":"tw');
  const written = { "shorter.jsonl": "{}\n", "longer.jsonl": '{"id":"later"}\n', "new.jsonl": line, "plan.md": "kept" };
  for (const [name, text] of Object.entries(written)) writeFileSync(join(folder, name), text);
  transcripts.rewind();
  const left = readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")]);
  expect(Object.fromEntries(left)).toEqual({ "grown.jsonl": line, "same.jsonl": line, "plan.md": "kept" });
});
