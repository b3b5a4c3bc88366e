// Tells a home folder that came with the working copy from a new one, which a provider may give each sandbox.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { literalPattern } from "../../storage/snapshots/disk/exclusions.js";
import { PATHS } from "./protocol.js";

const NOTE = `${PATHS.cache}/home-identity`;

function identity(): string {
  const { ino, ctimeNs } = statSync(PATHS.home, { bigint: true });
  return `${ino}:${ctimeNs}`;
}

/** Patterns for what the provider has mounted in the home folder, such as a toolchain. It is not the agent's. */
export function mountsInHome(): string[] {
  return readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .filter((path) => path.startsWith(`${PATHS.home}/`))
    .map((path) => path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8))))
    .map((path) => literalPattern(path.slice(PATHS.home.length)));
}

/** Call once nothing will change the home folder any more. */
export function noteHome(): void {
  writeFileSync(NOTE, identity());
}

/** Whether the home folder is the one that the volume's last sandbox left. */
export function isHomeKept(): boolean {
  try {
    return statSync(NOTE).isFile() && readFileSync(NOTE, "latin1") === identity();
  } catch {
    return false;
  }
}
