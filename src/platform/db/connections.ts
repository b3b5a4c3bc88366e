// The server's database, the PostgreSQL store and TidemarkSaver all send their statements through here.
import pg from "pg";
import { DeadlineMissed, withDeadline } from "../lifecycle/deadline.js";
import { type Queryable, statementName } from "./database.js";
import { classify, driverError } from "./postgres-errors.js";

export interface ConnectionOptions {
  /** A comment to begin each statement with. */
  mark?: string;
  /** The longest wait for a connection or for one statement. A connection that misses it is closed. */
  timeoutMs?: number;
}

/** The locking here relies on each statement seeing what was committed before it, whatever the database's default is. */
const BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED";

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

const directConnections = new WeakMap<pg.PoolClient, boolean>();

/** With no listener a broken connection would end the process. It also fails its statement, which reports it. */
function ignore(): void {}

/** A pool of connections. Nothing outlives a transaction, so a transaction pooler may sit in between. */
export class Connections implements Queryable {
  #ownsPool = false;

  /** Borrows the pool, and never closes it. */
  constructor(
    readonly pool: pg.Pool,
    private readonly options: ConnectionOptions = {},
  ) {}

  static open(config: pg.PoolConfig, options?: ConnectionOptions): Connections {
    const pool = new pg.Pool(config).on("error", ignore).on("connect", (client) => client.on("error", ignore));
    const connections = new Connections(pool, options);
    connections.#ownsPool = true;
    return connections;
  }

  query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.use((connection) => connection.query<Row>(text, values));
  }

  script(text: string): Promise<unknown[]> {
    return this.use((connection) => connection.script(text));
  }

  /** Runs `work` on one connection, which is closed if it fails. */
  use<T>(work: (connection: Queryable) => Promise<T>): Promise<T> {
    return this.#borrow(work, async () => false);
  }

  /** `setUp` is SQL that is sent together with the BEGIN, such as `SET LOCAL`. */
  transaction<T>(setUp: string, work: (connection: Queryable) => Promise<T>): Promise<T> {
    return this.#borrow(
      async (connection) => {
        await connection.script(`${BEGIN}; ${setUp}`);
        const result = await work(connection);
        await connection.script("COMMIT");
        return result;
      },
      async (connection, error) => {
        // Closing the connection rolls back too, and needs no answer from a server that may be hung.
        if (driverError(error) instanceof DeadlineMissed) return false;
        await connection.script("ROLLBACK");
        return true;
      },
    );
  }

  async close(): Promise<void> {
    if (this.#ownsPool && !this.pool.ending) await this.pool.end();
  }

  /** After a failure, `recover` tells whether the connection is fit to be used again. */
  async #borrow<T>(
    work: (connection: Queryable) => Promise<T>,
    recover: (connection: Queryable, error: unknown) => Promise<boolean>,
  ): Promise<T> {
    const client = await this.#wait(async (late) => {
      const connected = await this.pool.connect();
      if (late?.aborted) connected.release();
      else connected.on("error", ignore);
      return connected;
    });
    const connection = this.#statementsOn(client);
    let fit = true;
    try {
      return await work(connection);
    } catch (error) {
      fit = await recover(connection, error).catch(() => false);
      throw error;
    } finally {
      client.release(!fit);
      if (fit) client.off("error", ignore);
    }
  }

  #statementsOn(client: pg.PoolClient): Queryable {
    const { mark = "" } = this.options;
    const send = (text: string, values?: unknown[], name?: string): Promise<pg.QueryResult> =>
      this.#wait(() => client.query({ name, text: mark + text, values, types }));
    // A prepared statement lives in one server process, and a pooler may use another for each transaction. A pooler
    // gives itself away by announcing a process id that is not the server's.
    const isDirect = async (): Promise<boolean> => {
      const { rows } = await send("SELECT pg_backend_pid() AS pid");
      const direct = rows[0]?.pid === (client as { processID?: number }).processID;
      directConnections.set(client, direct);
      return direct;
    };
    return {
      query: async (text, values = []) => {
        const wanted = statementName(text);
        const name = wanted && (directConnections.get(client) ?? (await isDirect())) ? wanted : undefined;
        return (await send(text, [...values], name)).rows;
      },
      script: async (text) => [await send(text)].flat().flatMap(({ rows }) => rows),
    };
  }

  /** Every wait for PostgreSQL goes through this. */
  #wait<T>(task: (late?: AbortSignal) => Promise<T>): Promise<T> {
    const { timeoutMs } = this.options;
    return (timeoutMs === undefined ? task() : withDeadline(timeoutMs, task)).catch(classify);
  }
}
