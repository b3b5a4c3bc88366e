import pLimit, { type LimitFunction } from "p-limit";
import pg from "pg";
import { ConfigurationError, codeOf, TidemarkError } from "../../platform/errors.js";
import { withDeadline } from "../../platform/lifecycle/deadline.js";
import { retry } from "../../platform/lifecycle/retry.js";
import { checkSetting, MAX_TIMEOUT_MS, REQUEST_TRIES } from "./contract.js";

export type PostgresCheckpointStoreOptions = (
  | {
      /** A `postgres://` URL. The store opens up to 8 connections, and closes them. */
      url: string;
      pool?: undefined;
    }
  | {
      /** A pool to borrow. The store uses at most half of its connections at a time, and never closes it. */
      pool: pg.Pool;
      url?: undefined;
    }
) & {
  /** The longest wait for a connection or for one statement. 30 seconds by default. */
  timeoutMs?: number;
};

export type Query = <Row>(text: string, values?: unknown[]) => Promise<Row[]>;

const OWN_CONNECTIONS = 8;

/** Runs the store's statements. Nothing outlives a transaction, so a transaction pooler may sit in between. */
export class PostgresConnections {
  readonly location: string;
  readonly #pool: pg.Pool;
  readonly #borrowed: boolean;
  readonly #slots: LimitFunction;
  readonly #timeoutMs: number;

  constructor(options: PostgresCheckpointStoreOptions) {
    const { url, pool, timeoutMs = 30_000 } = options ?? {};
    if ((url === undefined) === (pool === undefined)) {
      throw new ConfigurationError("PostgresCheckpointStore needs either `url` or `pool`.");
    }
    if (url !== undefined && !parsePostgresUrl(url)) {
      throw new ConfigurationError(
        "The checkpoint store's URL must look like postgres://user:password@host:5432/database. " +
          "Percent-encode any of / ? # @ in the password.",
      );
    }
    if (pool !== undefined && !(typeof pool?.connect === "function" && pool.options)) {
      throw new ConfigurationError("PostgresCheckpointStore's `pool` must be a Pool from the package pg.");
    }
    this.#timeoutMs = checkSetting("timeoutMs", timeoutMs, MAX_TIMEOUT_MS);
    this.#borrowed = pool !== undefined;
    this.#pool =
      pool ??
      new pg.Pool({
        connectionString: url,
        max: OWN_CONNECTIONS,
        application_name: "tidemark-objects",
        connectionTimeoutMillis: timeoutMs,
        keepAlive: true,
        allowExitOnIdle: true,
      }).on("error", ignore);
    // A large capture must not starve the pool's owner, whose heartbeats go through it.
    this.#slots = pLimit(pool ? Math.max(1, Math.floor((pool.options.max ?? 10) / 2)) : OWN_CONNECTIONS);
    this.location = locationOf(this.#pool.options);
  }

  /** Runs `work` on one connection, and again if the failure may pass. */
  run<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return retry(() => this.#slots(() => this.#attempt(work)), { ...REQUEST_TRIES, when: mayPass });
  }

  transaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return this.run(async (query) => {
      // The locking relies on each statement seeing what was committed before it, and a put on a flushed commit,
      // whatever the database's defaults are. The time-outs free the locks of a process that has stalled.
      await query(`
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL idle_in_transaction_session_timeout = ${this.#timeoutMs};
        SET LOCAL statement_timeout = ${this.#timeoutMs};
        SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`);
      const result = await work(query);
      await query("COMMIT");
      return result;
    });
  }

  async close(): Promise<void> {
    if (!this.#borrowed && !this.#pool.ending) await this.#pool.end();
  }

  async #attempt<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const client = await withDeadline(this.#timeoutMs, async (signal) => {
      const connected = await this.#pool.connect();
      if (signal.aborted) connected.release();
      // Without a listener a lost connection would end the process. The statement fails too, which reports it.
      else connected.on("error", ignore);
      return connected;
    });
    const query: Query = async (text, values) =>
      (await withDeadline(this.#timeoutMs, () => client.query(text, values))).rows;
    try {
      const result = await work(query);
      client.release();
      client.off("error", ignore);
      return result;
    } catch (error) {
      // Closing the connection rolls back, and needs no answer from a server that may be hung.
      client.release(true);
      throw error;
    }
  }
}

/** A wrong password, database or privilege, or a read-only server. */
export function isMisconfiguration(error: unknown): boolean {
  return ["28000", "28P01", "3D000", "42501", "25006"].includes(codeOf(error) ?? "");
}

function mayPass(error: unknown): boolean {
  if (error instanceof TidemarkError) return false;
  const code = codeOf(error) ?? "";
  // Of the server's own errors: a broken connection, a deadlock, too many connections, a time-out or a restart.
  return /^[0-9][0-9A-Z]{4}$/.test(code) ? /^(08|40|53300|57|25P03)/.test(code) : true;
}

function ignore(): void {}

function parsePostgresUrl(text: string): URL | undefined {
  if (!/^postgres(ql)?:\/\//i.test(text)) return undefined;
  // PostgreSQL allows a user with no host, for sockets, which the URL standard does not.
  const standard = URL.canParse(text) ? text : text.replace("@/", "@localhost/");
  const url = URL.canParse(standard) ? new URL(standard) : undefined;
  // An unescaped password can end the authority early, and would then be taken for a port or a path and shown.
  const spilled = url && (`${url.pathname}${url.hash}`.includes("@") || /^[^=]*@/.test(url.search));
  return spilled ? undefined : url;
}

function locationOf({ connectionString, host = "localhost", port = 5432, database = "" }: pg.PoolConfig): string {
  if (connectionString === undefined) return `postgres://${host}:${port}/${database}`;
  const url = parsePostgresUrl(connectionString);
  return url ? `postgres://${url.host}${url.pathname}` : "postgres://";
}
