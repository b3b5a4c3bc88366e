// Runs statements on PGlite. Its own `query` plans each one afresh, and takes six calls into PostgreSQL for it.
import { type messages, type PGlite, parse, protocol, TransactionAbortedError, types } from "@electric-sql/pglite";

const { serialize } = protocol;

/** Nothing analyses a table as it grows, so a plan made for a small one is dropped after this many statements. */
const STATEMENTS_PER_PLAN = 2000;

function toHex(bytes: Uint8Array): string {
  return `\\x${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("hex")}`;
}

/** Not a Buffer, since a small one lies in a pool, all of which would be copied to the server's thread. */
function fromHex(text: string): Uint8Array {
  const bytes = new Uint8Array(text.length / 2 - 1);
  Buffer.from(bytes.buffer).write(text.slice(2), "hex");
  return bytes;
}

/** The database's one session. Each call must have ended before the next. */
export class Session {
  /** The types of the parameters of each statement that has a name. */
  readonly #prepared = new Map<string, number[]>();
  #statements = 0;

  constructor(private readonly pglite: PGlite) {
    // PGlite's own convert one byte at a time.
    pglite.serializers[types.BYTEA] = toHex;
    pglite.parsers[types.BYTEA] = fromHex;
  }

  async query(text: string, values: readonly unknown[], name = ""): Promise<unknown[]> {
    const typeIds = this.#prepared.get(name) ?? (await this.#prepare(text, name));
    const encoded = values.map((value, index) => this.#encode(value, typeIds[index] ?? 0));
    const replies = await this.#send(
      serialize.bind({ statement: name, values: encoded }),
      serialize.describe({ type: "P" }),
      serialize.execute({}),
      serialize.sync(),
    );
    if (++this.#statements % STATEMENTS_PER_PLAN === 0) await this.script("DISCARD PLANS");
    return this.#rowsOf(replies);
  }

  async script(text: string): Promise<unknown[]> {
    return this.#rowsOf(await this.#send(serialize.query(text)));
  }

  /** PostgreSQL reports no error when it rolls back a transaction in which a statement has failed. */
  async commit(): Promise<void> {
    const [result] = parse.parseResults(await this.#send(serialize.query("COMMIT")), {});
    if (result?.command === "ROLLBACK") throw new TransactionAbortedError();
  }

  close(): Promise<void> {
    return this.pglite.close();
  }

  async #prepare(text: string, name: string): Promise<number[]> {
    const typeIds = parse.parseDescribeStatementResults(
      await this.#send(serialize.parse({ name, text }), serialize.describe({ type: "S", name }), serialize.sync()),
    );
    if (name) this.#prepared.set(name, typeIds);
    return typeIds;
  }

  #encode(value: unknown, typeId: number): string | Uint8Array | null {
    if (value === null || value === undefined) return null;
    if (typeId === types.BYTEA && value instanceof Uint8Array) return value;
    return (this.pglite.serializers[typeId] ?? String)(value);
  }

  async #send(...parts: Uint8Array[]): Promise<messages.BackendMessage[]> {
    try {
      return await this.pglite.execProtocolStream(Buffer.concat(parts), { syncToFs: false });
    } catch (error) {
      // After an error PostgreSQL skips all that comes until a Sync.
      await this.pglite.execProtocolStream(serialize.sync(), { syncToFs: false });
      throw error;
    }
  }

  #rowsOf(replies: messages.BackendMessage[]): unknown[] {
    return parse.parseResults(replies, this.pglite.parsers).flatMap((result) => result.rows);
  }
}
