import { expect, test } from "vitest";
import { splitPatch } from "../../console/code/changed-files.js";
import { revealInFile } from "../../console/code/unseen.js";
import { repositoryWith, sh } from "../support/git.js";

test("a patch's files have their own names, and no file's text can pass for another file", () => {
  const { path, commit } = repositoryWith("seq 9 > old; echo run > tool");
  commit(String.raw`mv old 'né w'; chmod +x tool; mkdir 'x b'; printf '\0' > 'x b/c'; echo 1 > 'é"'
    printf 'a\rdiff --git a/f b/f\rdeleted file mode 100644\n' > forged`);
  const files = splitPatch(`${sh(path, "git diff-tree -r --patch --binary --find-renames HEAD^ HEAD")}\n`);
  expect(files.map(({ name, notes, binary, added }) => [name, notes, binary, added])).toEqual([
    ["forged", ["Added"], false, 1],
    ["né w", ["Renamed from old"], false, 0],
    ["tool", ["Now executable"], false, 0],
    ["x b/c", ["Added"], true, 0],
    ['é"', ["Added"], false, 1],
  ]);
});

test("characters that hide or reorder a file's text are spelled out, and its line ends are not", () => {
  expect(revealInFile("a\u202eb\rc\r\n\td\u200d\n")).toBe("a⟨U+202E⟩b⟨U+000D⟩c\r\n\td\u200d\n");
});
