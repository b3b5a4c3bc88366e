import { DiskFull, type Queryable } from "../../platform/db/database.js";
import { driverError, isMisconfiguration } from "../../platform/db/postgres-errors.js";
import { CheckpointStoreUnavailable, ConfigurationError, messageOf, TidemarkError } from "../../platform/errors.js";
import { onceDone } from "../../platform/lifecycle/once-done.js";
import { sha256OffThread } from "../../platform/sha256.js";
import type { ByteRange, CheckpointStore, ObjectDetails, StoredObject } from "./checkpoint-store.js";
import {
  checkGet,
  checkKey,
  checkPut,
  invalidStoreRequest,
  isKeyPrefix,
  MAX_OBJECT_BYTES,
  objectDamaged,
  objectNotFound,
  probe,
  spanOf,
} from "./contract.js";
import { type PostgresCheckpointStoreOptions, PostgresConnections } from "./postgres-connections.js";
import { CHUNK_BYTES, migrate } from "./postgres-schema.js";

export type { PostgresCheckpointStoreOptions };

const CHUNKS_PER_STATEMENT = 16;
const KEYS_PER_PAGE = 1000;
/** Small, because removing one content can mean removing 64 MiB of chunks. */
const DELETES_PER_TRANSACTION = 32;

interface Content {
  sha256: Buffer;
  size: number;
}

/** The chunk's columns are null when the object has no chunk in the span asked for. */
type ChunkRow = Content & { position: number | null; checksum: Buffer | null; data: Buffer | null };

/** Keeps objects in the schema `tidemark_objects`, in checksummed chunks. Equal contents are stored once. */
export class PostgresCheckpointStore implements CheckpointStore {
  readonly location: string;
  readonly #connections: PostgresConnections;
  readonly #migrated = onceDone(() => migrate(this.#connections));

  constructor(options: PostgresCheckpointStoreOptions) {
    this.#connections = new PostgresConnections(options);
    this.location = this.#connections.location;
  }

  async open(): Promise<void> {
    try {
      await probe(this);
    } catch (error) {
      const cause = error instanceof Error ? error.cause : undefined;
      if (!isMisconfiguration(cause)) throw error;
      throw new ConfigurationError(
        `Cannot keep checkpoints in ${this.location}: ${messageOf(cause)}. ` +
          "Check the URL, and that its user may create and write the schema tidemark_objects.",
        { cause },
      );
    }
  }

  async put(key: string, bytes: Uint8Array, sha256: string): Promise<void> {
    checkPut(key, bytes, sha256);
    // A wrong digest would overwrite the content of every other key that has it.
    if ((await sha256OffThread(bytes)) !== sha256)
      throw invalidStoreRequest(`The bytes of ${key} do not match their digest.`);
    const content = { sha256: Buffer.from(sha256, "hex"), size: bytes.length };
    await this.#use(`write ${key}`, "transaction", async (db) => {
      // The update takes the row's lock, which keeps a delete of the same content away until we commit.
      await db.query(
        `INSERT INTO tidemark_objects.contents (sha256, size) VALUES ($1, $2)
         ON CONFLICT (sha256) DO UPDATE SET size = excluded.size`,
        [content.sha256, content.size],
      );
      await writeChunks(db, content, bytes);
      await db.query(
        `INSERT INTO tidemark_objects.objects (key, sha256, modified) VALUES ($1, $2, clock_timestamp())
         ON CONFLICT (key) DO UPDATE SET sha256 = excluded.sha256, modified = excluded.modified`,
        [key, content.sha256],
      );
    });
  }

  async get(key: string, range?: ByteRange): Promise<Uint8Array> {
    checkGet(key, range);
    const { offset, length } = range ?? { offset: 0, length: MAX_OBJECT_BYTES };
    const first = Math.floor(Math.min(offset, MAX_OBJECT_BYTES) / CHUNK_BYTES);
    const limit = Math.ceil(Math.min(offset + length, MAX_OBJECT_BYTES) / CHUNK_BYTES);
    let rows = await this.#readChunks(key, first, limit);
    const [content] = rows;
    const span = spanOf(this.location, key, content.size, range);
    const bytes = Buffer.alloc(span.length);
    for (let position = first; position * CHUNK_BYTES < span.offset + span.length; position++) {
      if (position > first && (position - first) % CHUNKS_PER_STATEMENT === 0) {
        rows = await this.#readChunks(key, position, limit);
        // The key was written again between two statements.
        if (!rows[0].sha256.equals(content.sha256)) return this.get(key, range);
      }
      const { data, checksum } = rows.find((row) => row.position === position) ?? {};
      if (!data || !checksum) throw objectDamaged(this.location, key, `chunk ${position} is missing`);
      if (!checksum.equals(await checksumOf(content, position, data))) {
        throw objectDamaged(this.location, key, `chunk ${position} does not match its checksum`);
      }
      const start = position * CHUNK_BYTES - span.offset;
      data.copy(bytes, Math.max(0, start), Math.max(0, -start));
    }
    return bytes;
  }

  async head(key: string): Promise<ObjectDetails | undefined> {
    checkKey(key);
    // The size is that of the chunks present, so that a lost one shows. octet_length does not read the data.
    const [details] = await this.#use(`look up ${key}`, "run", (db) =>
      db.query<ObjectDetails>(
        `SELECT encode(sha256, 'hex') AS sha256, coalesce(sum(octet_length(data)), 0)::integer AS size
         FROM tidemark_objects.objects LEFT JOIN tidemark_objects.chunks USING (sha256)
         WHERE key = $1 GROUP BY objects.sha256`,
        [key],
      ),
    );
    return details;
  }

  async delete(keys: readonly string[]): Promise<void> {
    for (const key of keys) checkKey(key);
    for (let start = 0; start < keys.length; start += DELETES_PER_TRANSACTION) {
      const batch = keys.slice(start, start + DELETES_PER_TRANSACTION);
      await this.#use("delete objects", "transaction", async (db) => {
        // Contents before keys, as in put, and in one order, so that nothing deadlocks.
        const locked = await db.query<Pick<Content, "sha256">>(
          `SELECT sha256 FROM tidemark_objects.contents
           WHERE sha256 IN (SELECT sha256 FROM tidemark_objects.objects WHERE key = ANY ($1))
           ORDER BY sha256 FOR UPDATE`,
          [batch],
        );
        const digests = locked.map((row) => row.sha256);
        await db.query("DELETE FROM tidemark_objects.objects WHERE key = ANY ($1) AND sha256 = ANY ($2)", [
          batch,
          digests,
        ]);
        await dropUnreferenced(db, digests);
      });
    }
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    if (!isKeyPrefix(prefix)) return;
    for (let after: string | undefined = ""; after !== undefined; ) {
      // "~" sorts after every character of a key.
      const page: { key: string; size: number; ms: number }[] = await this.#use("list objects", "run", (db) =>
        db.query(
          `SELECT key, size, extract(epoch FROM modified)::float8 * 1000 AS ms
           FROM tidemark_objects.objects JOIN tidemark_objects.contents USING (sha256)
           WHERE key >= $1 AND key < $2 AND key > $3 ORDER BY key LIMIT ${KEYS_PER_PAGE}`,
          [prefix, `${prefix}~`, after],
        ),
      );
      for (const { key, size, ms } of page) yield { key, size, modified: new Date(ms) };
      after = page[KEYS_PER_PAGE - 1]?.key;
    }
  }

  /** An unfinished write rolls back by itself. This removes contents whose last key was given other bytes. */
  async sweep(_before: Date): Promise<number> {
    for (let freed = 0; ; ) {
      const dropped = await this.#use("sweep", "transaction", async (db) => {
        const locked = await db.query<Pick<Content, "sha256">>(
          `SELECT sha256 FROM tidemark_objects.contents
           WHERE NOT EXISTS (SELECT FROM tidemark_objects.objects WHERE objects.sha256 = contents.sha256)
           LIMIT ${DELETES_PER_TRANSACTION} FOR UPDATE SKIP LOCKED`,
        );
        return dropUnreferenced(
          db,
          locked.map((row) => row.sha256),
        );
      });
      if (dropped.length === 0) return freed;
      for (const { size } of dropped) freed += size;
    }
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  /** Reads one statement's worth of the chunks from `first` up to `limit`. */
  async #readChunks(key: string, first: number, limit: number): Promise<[ChunkRow, ...ChunkRow[]]> {
    const [row, ...others] = await this.#use(`read ${key}`, "run", (db) =>
      db.query<ChunkRow>(
        `SELECT contents.sha256, size, position, checksum, data
         FROM tidemark_objects.objects JOIN tidemark_objects.contents USING (sha256)
         LEFT JOIN tidemark_objects.chunks ON chunks.sha256 = contents.sha256 AND position >= $2 AND position < $3
         WHERE key = $1`,
        [key, first, Math.min(limit, first + CHUNKS_PER_STATEMENT)],
      ),
    );
    if (!row) throw objectNotFound(this.location, key);
    return [row, ...others];
  }

  async #use<T>(action: string, how: "run" | "transaction", work: (db: Queryable) => Promise<T>): Promise<T> {
    try {
      await this.#migrated();
      return await this.#connections[how](work);
    } catch (error) {
      if (error instanceof TidemarkError) throw error;
      const cause = driverError(error);
      const advice = error instanceof DiskFull ? " The database's disk is full." : "";
      throw new CheckpointStoreUnavailable(
        `The checkpoint store ${this.location} could not ${action}: ${messageOf(cause)}.${advice}`,
        { cause },
      );
    }
  }
}

/** Writes the chunks that are missing or damaged. The caller holds the content's lock. */
async function writeChunks(db: Queryable, content: Content, bytes: Uint8Array): Promise<void> {
  const intact = await db.query<{ position: number }>(
    `SELECT position FROM tidemark_objects.chunks
     WHERE sha256 = $1 AND checksum = sha256($1 || int4send($2) || int4send(position) || data)`,
    [content.sha256, content.size],
  );
  const needed = Array.from({ length: Math.ceil(bytes.length / CHUNK_BYTES) }, (_, position) => position).filter(
    (position) => !intact.some((row) => row.position === position),
  );
  while (needed.length > 0) {
    // One parameter for each chunk, because pg sends a Buffer as it is but an array of them as text.
    const values: unknown[] = [content.sha256];
    const tuples: string[] = [];
    for (const position of needed.splice(0, CHUNKS_PER_STATEMENT)) {
      const data = bytes.subarray(position * CHUNK_BYTES, (position + 1) * CHUNK_BYTES);
      const last = values.push(position, await checksumOf(content, position, data), data);
      tuples.push(`($1, $${last - 2}, $${last - 1}, $${last})`);
    }
    await db.query(
      `INSERT INTO tidemark_objects.chunks (sha256, position, checksum, data) VALUES ${tuples.join(", ")}
       ON CONFLICT (sha256, position) DO UPDATE SET checksum = excluded.checksum, data = excluded.data`,
      values,
    );
  }
}

/** A statement of its own, after the locks are held, so that it sees the keys of every put that had them first. */
function dropUnreferenced(db: Queryable, locked: Buffer[]): Promise<Pick<Content, "size">[]> {
  return db.query(
    `DELETE FROM tidemark_objects.contents
     WHERE sha256 = ANY ($1) AND NOT EXISTS (SELECT FROM tidemark_objects.objects WHERE objects.sha256 = contents.sha256)
     RETURNING size`,
    [locked],
  );
}

async function checksumOf(content: Content, position: number, data: Uint8Array): Promise<Buffer> {
  const place = Buffer.alloc(8);
  place.writeInt32BE(content.size, 0);
  place.writeInt32BE(position, 4);
  return Buffer.from(await sha256OffThread(Buffer.concat([content.sha256, place, data])), "hex");
}
