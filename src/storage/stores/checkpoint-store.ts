/** A span of an object. */
export interface ByteRange {
  offset: number;
  length: number;
}

export interface StoredObject {
  key: string;
  size: number;
  modified: Date;
}

export interface ObjectDetails {
  size: number;
  /** The digest given to `put`, where the store keeps it beside the bytes. */
  sha256?: string;
}

/**
 * Durable storage for immutable objects.
 *
 * A key is up to 512 characters: segments of up to 255 of `[a-z0-9._-]` joined by `/`, none starting with a dot.
 * A key is only ever written with one content, and no key is a folder of another. Objects are at most 64 MiB.
 *
 * Every method may be called concurrently, from several processes, and may be repeated after a failure.
 * A failure that may pass is a `CheckpointStoreUnavailable`.
 */
export interface CheckpointStore {
  /** Where the objects are, for messages. Holds no secret. */
  readonly location: string;

  /** The store that this one wraps, if it is a cache. Verification reads that. */
  readonly inner?: CheckpointStore;

  /**
   * Prepares the store and proves that it can be read and written. A missing bucket or permission is a
   * `ConfigurationError`. The other methods work without it.
   */
  open(): Promise<void>;

  /**
   * Stores the bytes, whose SHA-256 in hex is `sha256`. Once it resolves the object survives a power cut. Readers see
   * the whole object or none of it. Writing a key again replaces a damaged copy.
   */
  put(key: string, bytes: Uint8Array, sha256: string): Promise<void>;

  /**
   * Reads an object, or exactly the given span of it. A missing object is a `CheckpointObjectNotFound`, and one that
   * ends before the span does is a `CheckpointDamaged`. Callers check what they read against its digest.
   */
  get(key: string, range?: ByteRange): Promise<Uint8Array>;

  /** Describes an object without reading it. `undefined` when it is missing. */
  head(key: string): Promise<ObjectDetails | undefined>;

  /** Removes objects. A missing one is not an error. */
  delete(keys: readonly string[]): Promise<void>;

  /** Yields each object whose key starts with `prefix` once, in any order and in bounded memory. */
  list(prefix: string): AsyncIterable<StoredObject>;

  /** Removes what writes that began before `before` and never finished left behind. Returns the bytes freed. */
  sweep?(before: Date): Promise<number>;

  /** For a cache: writes its copy of an object over the one in `inner`. `false` when it has no intact copy. */
  repair?(key: string): Promise<boolean>;

  /** Releases the connections that the store opened itself. */
  close(): Promise<void>;
}
