// Plain folders stand in for the kernel here, so this shows what is written where. test/sandbox/ shows limits bite.
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../../../test/support/folder-state.js";
import { Cgroups } from "./cgroups.js";

const ASKED = { memoryBytes: 500_000_000, cpus: 1.5, processes: 100 };

function version2(members: number[], controllers: string) {
  const root = folderWith({
    membership: "0::/service\n",
    "service/cgroup.procs": `${members.join("\n")}\n`,
    "service/cgroup.controllers": controllers,
    "service/cgroup.subtree_control": "",
  });
  return { own: join(root, "service"), cgroups: new Cgroups("mine-", { root, membership: join(root, "membership") }) };
}

test("under version 2, steps aside in a group of its own and sets the limits that it is offered", async () => {
  const { own, cgroups } = version2([process.pid], "cpu memory");
  expect(await cgroups.inForce(ASKED)).toEqual({ memoryBytes: 500_000_000, cpus: 1.5 });
  const { entrances } = await cgroups.create(ASKED);
  const made = join(own, readdirSync(own).find((name) => name.startsWith("mine-")) ?? "");
  expect(Object.fromEntries(readdirSync(made).map((name) => [name, readFileSync(join(made, name), "utf8")]))).toEqual({
    "cpu.max": "150000 100000",
    "memory.max": "500000000",
    "memory.swap.max": "0",
  });
  expect(entrances).toEqual([join(made, "cgroup.procs")]);
  expect(readFileSync(join(own, "tidemark-server/cgroup.procs"), "utf8")).toBe(String(process.pid));
});

test("leaves a group that it shares as it is", async () => {
  const { own, cgroups } = version2([1, process.pid], "cpu memory pids");
  expect(await cgroups.inForce(ASKED)).toEqual({});
  expect(existsSync(join(own, "tidemark-server"))).toBe(false);
});

test("sweeps only its own groups", async () => {
  const { own, cgroups } = version2([process.pid], "pids");
  for (const name of ["mine-1", "theirs-1"]) mkdirSync(join(own, name));
  await cgroups.sweep();
  expect(readdirSync(own).filter((name) => name.endsWith("-1"))).toEqual(["theirs-1"]);
});
