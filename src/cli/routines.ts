import type { Command } from "commander";
import type { RunError } from "../client/wire/fields.js";
import { isId } from "../platform/db/ids.js";
import { TidemarkError } from "../platform/errors.js";
import type { RoutineFields } from "../workflows/company/routine-rows.js";
import { noteIfFull, readAll } from "./lists.js";
import { commandFor, howToAnswer } from "./next-steps.js";
import { type ClientFlags, clientCommand, clientFor, wholeNumber } from "./options.js";
import type { Interrupt } from "./run-request.js";
import { printable, printJson, printTable } from "./terminal.js";

const ROUTINES = "/company/routines";

interface WireRun {
  thread_id: string;
  run_id: string;
  assistant_id: string;
  status: string;
  created_at: string;
  error?: RunError | null;
}

interface WireRoutine extends RoutineFields {
  routine_id: string;
  next_run_date: string | null;
  last_run: WireRun | null;
  last_tick: { outcome: string; scheduled_for: string; message?: string } | null;
}

interface Values {
  messages?: { type: string; content: unknown }[];
  __interrupt__?: Interrupt[];
}

interface Flags extends ClientFlags {
  product?: string;
}

type EditFlags = Flags &
  Partial<Pick<WireRoutine, "name" | "executor" | "instructions" | "timezone" | "paused">> & {
    cron?: string | false;
  };

function search({ url, product }: Flags, name?: string): Promise<WireRoutine[]> {
  const query = { ...(product && { product_id: product }), ...(name && { name }) };
  return readAll<WireRoutine>(clientFor(url), ROUTINES, query, "routine_id");
}

/** Takes an id, or a name that only one routine has. */
async function pathOf(routine: string, flags: Flags): Promise<string> {
  if (isId(routine)) return `${ROUTINES}/${routine}`;
  const found = routine === "" ? [] : await search(flags, routine);
  if (found.length === 1) return `${ROUTINES}/${found[0]?.routine_id}`;
  const name = JSON.stringify(routine);
  if (found.length === 0) throw new TidemarkError("RoutineNotFound", "not-found", `There is no routine ${name}.`);
  const products = found.map(({ product_id }) => product_id).join(", ");
  throw new TidemarkError("InvalidRequest", "invalid", `${products} each have a routine ${name}. Pass --product.`);
}

function scheduleOf({ cron, timezone }: WireRoutine): string {
  return cron === null ? "on demand" : `${cron} (${timezone ?? "UTC"})`;
}

function nextOf({ paused, next_run_date }: WireRoutine): string {
  return paused ? "paused" : (next_run_date ?? "-");
}

function describe(routine: WireRoutine): string {
  const { last_run: run, last_tick: tick } = routine;
  const lines = [
    `Routine:   ${routine.routine_id}`,
    `Name:      ${routine.name}, of ${routine.product_id}`,
    `Executor:  ${routine.executor}`,
    `Schedule:  ${scheduleOf(routine)}`,
    `Next run:  ${nextOf(routine)}`,
    `Last run:  ${run ? `${run.status}, from ${run.created_at}, on thread ${run.thread_id}` : "none yet"}`,
    ...(tick && tick.outcome !== "started" ? [`Last tick: ${tick.message ?? tick.outcome}`] : []),
    "",
    routine.instructions,
  ];
  return printable(lines.join("\n"));
}

function print(routine: WireRoutine, { json }: Flags): void {
  if (json) printJson(routine);
  else console.log(describe(routine));
}

async function list(flags: Flags): Promise<void> {
  const routines = await search(flags);
  if (flags.json) return printJson(routines);
  const rows = routines.map((routine) => [
    routine.routine_id,
    routine.product_id,
    routine.name,
    routine.executor,
    scheduleOf(routine),
    nextOf(routine),
    routine.last_run?.status ?? "-",
  ]);
  printTable(["ROUTINE", "PRODUCT", "NAME", "EXECUTOR", "SCHEDULE", "NEXT", "LAST"], rows);
}

function fieldsOf({ name, executor, instructions, cron, timezone, paused }: EditFlags): object {
  return { name, executor, instructions, timezone, paused, cron: cron === false ? null : cron };
}

async function create(name: string, flags: EditFlags): Promise<void> {
  const json = { ...fieldsOf(flags), name, product_id: flags.product };
  print(await clientFor(flags.url).create(ROUTINES, json), flags);
}

function calling(method: string, suffix = ""): (routine: string, flags: EditFlags) => Promise<void> {
  return async (routine, flags) => {
    const json = method === "PATCH" ? fieldsOf(flags) : undefined;
    print(await clientFor(flags.url).json((await pathOf(routine, flags)) + suffix, { method, json }), flags);
  };
}

async function trigger(routine: string, flags: Flags & { wait?: boolean }): Promise<void> {
  const client = clientFor(flags.url);
  let run = await client.create<WireRun>(`${await pathOf(routine, flags)}/trigger`);
  if (!flags.json) console.log(`Started run ${run.run_id} on thread ${run.thread_id}.`);
  if (flags.wait) {
    const path = `/threads/${run.thread_id}/runs/${run.run_id}`;
    const { messages, __interrupt__: [interrupt] = [] } = (await client.json<Values | null>(`${path}/join`)) ?? {};
    const last = messages?.at(-1);
    if (!flags.json && last?.type !== "human" && typeof last?.content === "string")
      console.log(printable(last.content));
    const command = commandFor(client, run.assistant_id, run.thread_id);
    if (interrupt) console.error(printable(howToAnswer(command, interrupt).join("\n")));
    run = await client.json<WireRun>(path);
    if (run.status !== "success") process.exitCode = 1;
  }
  if (flags.json) printJson(run);
}

async function history(routine: string, flags: Flags & { limit: number }): Promise<void> {
  const runs = await clientFor(flags.url).json<WireRun[]>(`${await pathOf(routine, flags)}/runs?limit=${flags.limit}`);
  noteIfFull(runs, flags.limit);
  if (flags.json) return printJson(runs);
  const rows = runs.map((run) => [run.run_id, run.thread_id, run.status, run.created_at, run.error?.error ?? ""]);
  printTable(["RUN", "THREAD", "STATUS", "CREATED", "ERROR"], rows);
}

async function remove(routine: string, flags: Flags): Promise<void> {
  const path = await pathOf(routine, flags);
  await clientFor(flags.url).fetch(path, { method: "DELETE" });
  if (flags.json) printJson({ routine_id: path.slice(ROUTINES.length + 1), deleted: true });
  else console.log(printable(`Deleted routine ${routine}.`));
}

export function routinesCommand(program: Command): void {
  const routines = program.command("routines").description("assign, trigger and pause Company's routines");
  const command = (usage: string, description: string): Command =>
    clientCommand(routines, usage, description).option("--product <id>", "only this product's");
  const timed = (parent: Command): Command =>
    parent
      .option("--cron <schedule>", 'when it runs, such as "0 2 * * *"')
      .option("--timezone <zone>", "an IANA name (default: UTC)");
  const executor = ["--executor <assistant>", "an agent, a graph, an assistant's id or a manager"] as const;
  const instructions = ["--instructions <text>", "the message that each run starts with"] as const;

  command("ls", "list routines, with their next and last runs").alias("list").action(list);
  command("show <routine>", "show a routine, given its id or its name").action(calling("GET"));
  timed(clientCommand(routines, "create <name>", "add a routine, which runs on demand unless it has --cron"))
    .requiredOption("--product <id>", "the product that it belongs to")
    .requiredOption(...executor)
    .requiredOption(...instructions)
    .option("--paused", "start paused")
    .action(create);
  timed(command("update <routine>", "change a routine"))
    .option("--no-cron", "run only on demand")
    .option("--name <name>", "a new name")
    .option(...executor)
    .option(...instructions)
    .action(calling("PATCH"));
  command("trigger <routine>", "start a run now").option("--wait", "wait for it and print its reply").action(trigger);
  command("pause <routine>", "stop its schedule").action(calling("POST", "/pause"));
  command("resume <routine>", "go on from the next tick").action(calling("POST", "/resume"));
  command("runs <routine>", "list its runs, newest first")
    .option("--limit <count>", "how many", wholeNumber(1, 1000), 20)
    .action(history);
  command("rm <routine>", "delete a routine, and keep its threads").action(remove);
}
