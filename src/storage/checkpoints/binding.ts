// A store belongs to one database. Whoever sweeps it deletes every object that its own rows do not name, so a second
// database must never get that far. The marker keeps out all but a physical copy of the first, which stamps reveal.

import { type Database, only, type Queryable } from "../../platform/db/database.js";
import { toBytes } from "../../platform/db/lossless.js";
import { ConfigurationError } from "../../platform/errors.js";
import { sha256 } from "../../platform/sha256.js";
import type { CheckpointStore } from "../stores/checkpoint-store.js";
import { isPackKey, PACK_PREFIX } from "./pack-keys.js";
import { Stamps } from "./stamps.js";

const MARKER_PREFIX = "markers/";

interface Identity {
  installation: string;
  cluster: string;
  storeLocation: string | null;
}

function movingKey({ installation }: Identity): string {
  return `${MARKER_PREFIX}${installation}.moving`;
}

interface BindingOptions {
  /** Tells apart copies that the database cannot, such as two copies of an embedded database's folder. */
  place?: string;
  /** Whether the store is part of what a backup or a copy of the database holds. */
  enclosed?: boolean;
}

export class StoreBinding {
  readonly stamps: Stamps;
  readonly enclosed: boolean;
  readonly #place: string;

  constructor(
    private readonly db: Database,
    private readonly store: CheckpointStore,
    { place = "", enclosed = false }: BindingOptions = {},
  ) {
    this.stamps = new Stamps(db, store, enclosed);
    this.enclosed = enclosed;
    this.#place = place;
  }

  /**
   * Proves that the store is this database's, and marks it so when neither has been used before. The stamp comes before
   * any pack, so that no other copy of the database takes one for an orphan.
   */
  async bind(): Promise<void> {
    const identity = await this.#identity();
    if (identity.storeLocation === null) await this.#claim(identity);
    await this.check();
    await this.stamps.renew({ mustWrite: !this.enclosed });
  }

  async #claim(identity: Identity): Promise<void> {
    const key = this.#markerKey(identity);
    // Of several replicas that start at once with different stores, this lets the first choose.
    await this.db.transaction(async (tx) => {
      if ((await this.#identity(tx, "FOR UPDATE")).storeLocation !== null) return;
      const others = (await this.#markers()).filter((marker) => marker !== key);
      if (others.length > 0) throw this.#foreign(identity, others);
      if (await this.#holdsPacks()) {
        throw new ConfigurationError(
          `The checkpoint store at ${this.store.location} holds checkpoints that this database does not know, and would delete. Give it an empty store, or a prefix of its own.`,
        );
      }
      await this.#mark(tx, key);
    });
  }

  /** Throws unless the store carries this database's marker and no other. */
  async check(): Promise<void> {
    const identity = await this.#identity();
    const key = this.#markerKey(identity);
    const markers = await this.#markers();
    if (markers.some((marker) => marker !== key)) throw this.#foreign(identity, markers);
    if (markers.length > 0) return;
    throw new ConfigurationError(
      `The checkpoint store at ${this.store.location} is not the one that this database uses: its marker was written ` +
        `to ${identity.storeLocation ?? "no store yet"}. Every replica needs the same, shared store. ` +
        "If you have moved the objects here on purpose, run `tidemark adopt`.",
    );
  }

  /** Makes the store this database's. Any other database that used it is refused from then on, or deletes nothing. */
  async adopt(force: boolean): Promise<void> {
    const identity = await this.#identity();
    const key = this.#markerKey(identity);
    const markers = await this.#markers();
    // A restored dump has the id of the database that it came from, and one that never had a store has nothing in it.
    const unrelated =
      markers.length > 0
        ? !markers.some((marker) => marker.includes(identity.installation))
        : identity.storeLocation === null && (await this.#holdsPacks());
    if (unrelated && !force) {
      throw new ConfigurationError(
        `The checkpoints at ${this.store.location} are of an unrelated database, and this one's sweeps would delete them all. Check the flags, or pass --force if that is what you want.`,
      );
    }
    // The database that had the store may have needed any object until now, so every wait begins again.
    await this.db.query(
      `WITH waiting AS (UPDATE tidemark.packs SET condemned_at = now() WHERE state = 'deleting')
       UPDATE tidemark.installation SET adopted_at = now()`,
    );
    await this.#mark(this.db, key);
    await this.store.delete(markers.filter((marker) => marker !== key));
    await this.stamps.adopt();
  }

  async isBound(): Promise<boolean> {
    return (await this.#identity()).storeLocation !== null;
  }

  /**
   * Claims an empty store for a move from `source`, with a marker that no server accepts. A move that was cut off, or
   * has finished, can claim it again.
   */
  async reserve(source: StoreBinding): Promise<void> {
    const identity = await this.#identity();
    const [key, moving] = [this.#markerKey(identity), movingKey(identity)];
    const markers = await this.#markers();
    if (!markers.includes(key)) await source.#requireOrigin(identity);
    if (markers.length > 0 ? markers.some((marker) => marker !== key && marker !== moving) : await this.#holdsPacks()) {
      const whose = markers.length > 0 ? "another database's checkpoints" : "checkpoints already";
      throw new ConfigurationError(
        `The store at ${this.store.location} holds ${whose}. Give an empty store, or a prefix of its own.`,
      );
    }
    if (markers.length === 0) await this.#putMarker(moving);
  }

  /** A copy of the database may read its original's store, and a move that was cut off may have taken the marker. */
  async #requireOrigin(identity: Identity): Promise<void> {
    const isOurs = (marker: string): boolean =>
      marker.includes(identity.installation) && marker !== movingKey(identity);
    if (identity.storeLocation === this.store.location || (await this.#markers()).some(isOurs)) return;
    throw new ConfigurationError(
      `This database's checkpoints are at ${identity.storeLocation}, and not at ${this.store.location}. Pass the servers' own --checkpoint-store.`,
    );
  }

  /** Takes this database's marker off the store, so that no server goes on writing there, unless a copy shares it. */
  async release(): Promise<void> {
    if (await this.stamps.look()) return;
    await this.store.delete([this.#markerKey(await this.#identity())]);
  }

  async #holdsPacks(): Promise<boolean> {
    for await (const { key } of this.store.list(PACK_PREFIX)) if (isPackKey(key)) return true;
    return false;
  }

  async #identity(db: Queryable = this.db, lock = ""): Promise<Identity> {
    // A dump restored elsewhere keeps the installation's id, and gets another cluster or database id.
    const rows = await db.query<Identity>(
      `SELECT installation_id AS installation, store_location AS "storeLocation",
         (SELECT system_identifier FROM pg_control_system()) || '/'
           || (SELECT oid FROM pg_database WHERE datname = current_database()) AS cluster
       FROM tidemark.installation ${lock}`,
    );
    return only(rows);
  }

  #markerKey({ installation, cluster }: Identity): string {
    return `${MARKER_PREFIX}${installation}.${sha256(cluster + this.#place).slice(0, 16)}`;
  }

  async #markers(): Promise<string[]> {
    const keys: string[] = [];
    for await (const { key } of this.store.list(MARKER_PREFIX)) keys.push(key);
    return keys;
  }

  async #mark(db: Queryable, key: string): Promise<void> {
    await this.#putMarker(key);
    await db.query("UPDATE tidemark.installation SET store_location = $1", [this.store.location]);
  }

  async #putMarker(key: string): Promise<void> {
    const body = toBytes({ format: 1, marker: key });
    await this.store.put(key, body, sha256(body));
  }

  #foreign(identity: Identity, markers: string[]): ConfigurationError {
    if (markers.includes(movingKey(identity))) {
      return new ConfigurationError(
        `A move into the checkpoint store at ${this.store.location} is not finished. Stop every server, and run \`tidemark move\` again without --copy-only.`,
      );
    }
    const copy = markers.some((marker) => marker.includes(identity.installation));
    return new ConfigurationError(
      `The checkpoint store at ${this.store.location} belongs to ` +
        (copy
          ? "another copy of this database. If this copy replaces that one, as after a restore or a move, run " +
            "`tidemark adopt`. If both are to run, give this one its own copy of the store and adopt that."
          : "another database. Give each database a store, or a prefix, of its own."),
    );
  }
}
