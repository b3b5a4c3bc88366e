#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { codeOf, TidemarkError } from "../errors.js";
import { VERSION } from "../version.js";
import { adoptCommand } from "./adopt.js";
import { checkpointsCommand } from "./checkpoints.js";
import { doctorCommand } from "./doctor.js";
import { evalCommand } from "./eval.js";
import { gcCommand } from "./gc.js";
import { initCommand } from "./init.js";
import { moveCommand } from "./move.js";
import { operatorCommands } from "./operate.js";
import { routinesCommand } from "./routines.js";
import { runCommand } from "./run.js";
import { serveCommand } from "./serve.js";
import { printable } from "./terminal.js";
import { threadsCommand } from "./threads.js";
import { verifyCommand } from "./verify.js";

/** Errors of these kinds mean that the command was wrong, and not that the work failed. */
const USAGE = new Set([
  "configuration",
  "invalid",
  "malformed",
  "not-found",
  "unauthenticated",
  "forbidden",
  "too-large",
]);

const program = new Command("tidemark")
  .description("Runs coding agents and LangGraph graphs durably.")
  .version(VERSION)
  .exitOverride();
const commands = [
  serveCommand,
  runCommand,
  evalCommand,
  initCommand,
  doctorCommand,
  threadsCommand,
  checkpointsCommand,
  routinesCommand,
  operatorCommands,
  gcCommand,
  verifyCommand,
  adoptCommand,
  moveCommand,
];
for (const add of commands) add(program);

// A reader such as `head` may leave early, which is no reason to fail.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (codeOf(error) !== "EPIPE") throw error;
  });
}

async function main(): Promise<never> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
    } else {
      console.error(error instanceof TidemarkError ? `Error: ${printable(error.message)}` : error);
      process.exitCode = error instanceof TidemarkError && USAGE.has(error.kind) ? 2 : 1;
    }
  }
  // A configuration file may have started things of its own that would keep the process alive.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
  );
  process.exit();
}

void main();
