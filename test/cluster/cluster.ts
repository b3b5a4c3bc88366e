import { readFileSync } from "node:fs";
import { join } from "node:path";
import type pg from "pg";
import { createMigratedDatabase, queryOnce } from "../support/postgres.js";
import { modelEnvironment, type RunId, Server, tidemark, writeConfig } from "../support/server.js";
import { until } from "../support/until.js";

export interface ClusterOptions {
  /** A new database on the shared server by default. */
  databaseUrl?: string;
  /** The database itself by default. */
  store?: string;
  model?: { url: string };
}

export function replicaIdOf({ dataDir }: Server): string {
  return readFileSync(join(dataDir, "replica-id"), "utf8");
}

/** Replicas that share a database and a store, each with a data folder of its own. */
export class Cluster {
  readonly replicas: Server[] = [];

  private constructor(
    private readonly configFile: string,
    readonly databaseUrl: string,
    private readonly options: ClusterOptions,
  ) {}

  static async create(config: object, options: ClusterOptions = {}): Promise<Cluster> {
    return new Cluster(writeConfig(config), options.databaseUrl ?? (await createMigratedDatabase()), options);
  }

  /** Starts a replica. `databaseUrl` is another way to the same database, such as through a pooler. */
  add(args: string[] = [], databaseUrl: string = this.databaseUrl): Promise<Server> {
    const { model } = this.options;
    const env = model && modelEnvironment(model);
    const replica = new Server(this.configFile, { args: [...this.#storageArgs(databaseUrl), ...args], env });
    this.replicas.push(replica);
    return replica.start();
  }

  pair(): Promise<[Server, Server]> {
    return Promise.all([this.add(), this.add()]);
  }

  sql<Row extends pg.QueryResultRow>(text: string, ...values: unknown[]): Promise<Row[]> {
    return queryOnce<Row>(this.databaseUrl, text, values);
  }

  /** Waits until a replica is working on the run's thread, and returns it. */
  ownerOf({ thread_id }: RunId): Promise<Server> {
    return until(async () => {
      const [row] = await this.sql("SELECT active_replica FROM tidemark.threads WHERE thread_id = $1", thread_id);
      return this.replicas.find((replica) => replicaIdOf(replica) === row?.active_replica);
    });
  }

  async attempts({ run_id }: RunId): Promise<{ attempt: number; lost_attempts: number } | undefined> {
    const text = "SELECT attempt, lost_attempts FROM tidemark.runs WHERE run_id = $1";
    return (await this.sql<{ attempt: number; lost_attempts: number }>(text, run_id))[0];
  }

  /** Runs `gc` or `verify`, and returns its report. */
  async maintain<Report>(...args: string[]): Promise<Report> {
    const flags = ["--json", "--config", this.configFile, ...this.#storageArgs(this.databaseUrl)];
    const { stdout, stderr } = await tidemark([...args, ...flags]);
    if (!stdout) throw new Error(`tidemark ${args.join(" ")} failed: ${stderr}`);
    return JSON.parse(stdout);
  }

  async close(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.end("SIGKILL")));
  }

  #storageArgs(databaseUrl: string): string[] {
    return ["--database-url", databaseUrl, "--checkpoint-store", this.options.store ?? databaseUrl];
  }
}
