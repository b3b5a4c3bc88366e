import { hash } from "node:crypto";
import { open, readFile } from "node:fs/promises";
import { join } from "node:path";
import { bytesIn, type Method, shell, timed } from "./method.js";

/** A whole archive for each capture, flushed and hashed as a checkpoint has to be. */
function tar(name: string, compress: string, decompress: string): Method {
  return {
    name,
    async open(folder, scratch) {
      let count = 0;
      let digest = "";
      const archive = () => join(scratch, `${count}`);
      return {
        capture: () =>
          timed(async () => {
            count++;
            await shell(`tar -C "$1" -cf - . | ${compress} > "$2"`, folder, archive());
            const file = await open(archive());
            const [bytes] = await Promise.all([file.readFile(), file.sync()]);
            await file.close();
            digest = hash("sha256", bytes);
          }),
        restore: (target) =>
          timed(async () => {
            if (hash("sha256", await readFile(archive())) !== digest) throw new Error("The archive has changed.");
            await shell(`${decompress} < "$1" | tar -C "$2" --no-same-owner -xf -`, archive(), target);
          }),
        storedBytes: async () => bytesIn(scratch),
      };
    },
  };
}

export const tarGzip = tar("tar + gzip", "gzip -4", "gzip -d");
export const tarZstd = tar("tar + zstd", "zstd -q -3 -T0", "zstd -q -d");

export const restic: Method = {
  name: "restic",
  async open(folder, scratch) {
    const repository = join(scratch, "repository");
    const run = (cwd: string, ...args: string[]) => {
      return shell('cd "$1"; shift; RESTIC_PASSWORD=made-up restic -q "$@"', cwd, "-r", repository, ...args);
    };
    await run(scratch, "init");
    return {
      capture: () => timed(() => run(folder, "--cache-dir", join(scratch, "cache"), "backup", ".")),
      restore: (target) => timed(() => run(scratch, "--no-cache", "restore", "latest", "--target", target)),
      storedBytes: async () => bytesIn(repository),
    };
  },
};

export const git: Method = {
  name: "git",
  async open(folder, scratch) {
    await shell('git init -q --bare "$1"', scratch);
    const inside = (workTree: string, index: string, script: string) => {
      const setup = 'cd "$1"; export GIT_WORK_TREE="$1" GIT_DIR="$2" GIT_INDEX_FILE="$2/$3"';
      return shell(`${setup}; ${script}`, workTree, scratch, index);
    };
    let tree = "";
    return {
      capture: () =>
        timed(async () => {
          tree = await inside(folder, "index", "git add -Af; git write-tree");
        }),
      restore: (target) => timed(() => inside(target, "restored", `git read-tree ${tree}; git checkout-index -a`)),
      storedBytes: async () => bytesIn(join(scratch, "objects")),
    };
  },
};
