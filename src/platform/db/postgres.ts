import pg from "pg";
import { ConfigurationError, codeOf, messageOf } from "../errors.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import {
  type Database,
  DatabaseUnavailable,
  DiskFull,
  prepared,
  type Queryable,
  statementName,
  type Transaction,
  withCallbacks,
} from "./database.js";

const CHANNEL = "tidemark";
/** A connection that only runs short statements is replaced when one takes this long. */
const SILENT_CONNECTION_MS = 5000;
/** A new connection must plan its statements afresh, so a short lull should not close any. */
const IDLE_MS = 120_000;

/** A replica that stalls inside a transaction loses its locks after this long, so it cannot block a takeover. */
const STALL = "5s";
/** Fencing relies on each statement seeing what was committed before it, whatever the database's default is. */
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '${STALL}'`;

/**
 * Begins each of a server's statements, and so tells its sessions from others. A user and an `application_name` do not:
 * behind a pooler every application may have the same.
 */
const MARK = "/* tidemark server */";

/** No time-out covers a replica that stalls while it sends a statement or reads an answer, so the others end it. */
const END_STALLED = `
  WITH stalled AS MATERIALIZED (
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
      AND starts_with(query, '${MARK}') AND xact_start IS NOT NULL
      AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - interval '${STALL}'
  ) SELECT pg_terminate_backend(pid) FROM stalled WHERE pid IN (
    SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')`;

const DISK_FULL = "53100";
const TRANSIENT_STATE = /^(08...|57P0[123]|53300|25P03|40001|40P01)$/;
const TRANSIENT_CODE = /^E(CONN\w+|PIPE|TIMEDOUT|HOSTUNREACH|NETUNREACH|NOTFOUND|AI_AGAIN)$/;
const TRANSIENT_MESSAGE = /^(Connection terminated|timeout exceeded when trying)|not queryable/;

function classify(cause: unknown): never {
  const [code, message] = [codeOf(cause) ?? "", messageOf(cause)];
  if (code === DISK_FULL) throw new DiskFull("PostgreSQL's disk is full. Free some space there.", { cause });
  const transient = TRANSIENT_STATE.test(code) || TRANSIENT_CODE.test(code) || TRANSIENT_MESSAGE.test(message);
  throw transient ? new DatabaseUnavailable(message || code, { cause }) : cause;
}

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

const directConnections = new WeakMap<pg.PoolClient, boolean>();

/**
 * A prepared statement lives in one server process, and a pooler may use another for each transaction. A pooler gives
 * itself away by announcing a process id that is not the server's.
 */
async function isDirect(client: pg.PoolClient, mark: string): Promise<boolean> {
  const { rows } = await client.query<{ pid: number }>(`${mark}SELECT pg_backend_pid() AS pid`);
  const direct = rows[0]?.pid === (client as { processID?: number }).processID;
  directConnections.set(client, direct);
  return direct;
}

function onClient(client: pg.PoolClient, mark: string): Queryable {
  const query = async <Row>(text: string, values: readonly unknown[]): Promise<Row[]> => {
    const wanted = statementName(text);
    const name = wanted && (directConnections.get(client) ?? (await isDirect(client, mark))) ? wanted : undefined;
    return (await client.query({ name, text: mark + text, values: [...values], types })).rows;
  };
  return {
    query: <Row>(text: string, values: readonly unknown[] = []) => query<Row>(text, values).catch(classify),
    script: async (text) =>
      [await client.query({ text: mark + text, types }).catch(classify)].flat().flatMap(({ rows }) => rows),
  };
}

/** Runs each call on a connection of its own. `mark` is a comment to begin each statement with. */
export function onPool(pool: pg.Pool, mark = ""): Queryable {
  const borrow = async <T>(use: (connection: Queryable) => Promise<T>): Promise<T> => {
    const client = await pool.connect().catch(classify);
    let failed = true;
    try {
      const result = await use(onClient(client, mark));
      failed = false;
      return result;
    } finally {
      client.release(failed);
    }
  };
  return {
    query: <Row>(text: string, values?: readonly unknown[]) => borrow((client) => client.query<Row>(text, values)),
    script: (text) => borrow((client) => client.script(text)),
  };
}

function settings(url: string): pg.ClientConfig {
  // Without the delay, the kernel first probes a connection to a host that has vanished after two hours.
  const keepAlive = { keepAlive: true, keepAliveInitialDelayMillis: 5000 };
  return { connectionString: url, application_name: "tidemark", connectionTimeoutMillis: 10_000, ...keepAlive };
}

export function createPool(config: pg.PoolConfig): pg.Pool {
  // A broken connection also fails the query that uses it, which is where it is handled.
  return new pg.Pool(config).on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

export interface PostgresOptions {
  url: string;
  /** A direct connection for LISTEN, which does not pass through a transaction pooler. */
  listenUrl?: string;
  poolSize: number;
  log: Log;
}

export class PostgresDatabase implements Database {
  readonly embedded = false;
  readonly pool: pg.Pool;
  readonly query: Queryable["query"];
  readonly script: Queryable["script"];
  readonly reserved: Queryable;
  readonly #reservedPool: pg.Pool;
  #listening: Loop | undefined;
  #listener: pg.Client | undefined;

  private constructor(private readonly options: PostgresOptions) {
    this.pool = createPool({ ...settings(options.url), max: options.poolSize, idleTimeoutMillis: IDLE_MS });
    this.#reservedPool = createPool({ ...settings(options.url), max: 1, query_timeout: SILENT_CONNECTION_MS });
    this.reserved = onPool(this.#reservedPool, MARK);
    ({ query: this.query, script: this.script } = onPool(this.pool, MARK));
  }

  static async connect(options: PostgresOptions): Promise<PostgresDatabase> {
    for (const url of [options.url, options.listenUrl ?? options.url]) {
      if (!/^postgres(ql)?:\/\//.test(url)) {
        throw new ConfigurationError("A database URL must look like postgres://user:password@host:5432/name.");
      }
    }
    const db = new PostgresDatabase(options);
    try {
      await db.query("SELECT 1");
      return db;
    } catch (error) {
      await db.close();
      const where = URL.canParse(options.url) ? ` at ${new URL(options.url).host}` : "";
      throw new ConfigurationError(
        `Cannot connect to PostgreSQL${where}: ${messageOf(error)}. Check the database URL.`,
      );
    }
  }

  transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    return withCallbacks(async (run) => {
      const client = await this.pool.connect().catch(classify);
      const connection = onClient(client, MARK);
      let broken = false;
      try {
        await connection.script(BEGIN);
        const result = await run(connection);
        await connection.script("COMMIT");
        return result;
      } catch (error) {
        await client.query("ROLLBACK").catch(() => {
          broken = true;
        });
        throw error;
      } finally {
        client.release(broken);
      }
    }, work);
  }

  async notify(payloads: readonly string[]): Promise<void> {
    await this.query(prepared("SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload"), [CHANNEL, payloads]);
  }

  listen(receive: (payload: string) => void): void {
    const { url, listenUrl = url, log } = this.options;
    this.#listening = new Loop("listen", 1000, log, async () => {
      const fresh = this.#listener === undefined;
      const client = this.#listener ?? new pg.Client({ ...settings(listenUrl), query_timeout: SILENT_CONNECTION_MS });
      this.#listener = client;
      try {
        if (fresh) {
          client.on("error", () => {}).on("notification", ({ payload }) => receive(payload ?? ""));
          await client.connect();
        }
        // Listening again changes nothing on a live connection, and finds a dead one. Stalled replicas are looked for
        // here because every connection of the pool may be waiting for one.
        await client.query(`LISTEN ${CHANNEL}; ${END_STALLED}`);
      } catch (error) {
        this.#listener = undefined;
        client.end().catch(() => {});
        throw error;
      }
    });
    this.#listening.start();
  }

  async close(): Promise<void> {
    await this.#listening?.stop();
    await Promise.all([this.#listener?.end(), this.pool.end(), this.#reservedPool.end()]);
  }
}
