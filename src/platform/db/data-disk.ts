import { join } from "node:path";
import { FULL_BYTES, isFull, isLow, MIB, type Room, roomAt } from "../disk-room.js";
import { formatBytes } from "../format-bytes.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import { DiskFull, type RoomNeed } from "./database.js";
import { RESERVE_BYTES, Reserve } from "./reserve.js";

/** Runs in progress leave this much of the reserve for deleting threads. */
const KEPT_FOR_DELETING = 36 * MIB;
/** A full disk gets a little of the reserve for the small files that starting and deleting write, a few times over. */
const CRUMB_BYTES = MIB / 2;
const MAX_CRUMBS = 16;

/** Files that can be fetched again. */
export interface DiskCache {
  /**
   * Removes one thing from the disk that `room` describes, if it should and nothing is using it. Resolves with whether
   * it did, once the room is free. `short` says that room is needed.
   */
  evict(room: Room, short: boolean): Promise<boolean>;
}

/** The disk that holds the data folder: whether it is full, and what gives way before it is. */
export class DataDisk {
  /** Only the embedded database has one. */
  readonly reserve: Reserve | undefined;
  readonly #caches: DiskCache[] = [];
  readonly #watching: Loop;
  #wasFull = false;
  #crumbs = 0;

  constructor(
    readonly path: string,
    { embedded }: { embedded: boolean },
    private readonly log: Log,
  ) {
    this.reserve = embedded ? new Reserve(join(path, "work", "reserve")) : undefined;
    this.#watching = new Loop("watch the disk", 500, log, () => this.#look());
  }

  /** Caches give way in the order in which they were added. */
  addCache(cache: DiskCache): void {
    this.#caches.push(cache);
  }

  /** The same for one that lies in the data folder, and has no reason of its own to shrink. */
  addFolder(evict: (room: Room) => Promise<boolean>): void {
    this.addCache({ evict: async (room, short) => short && room.device === this.room().device && evict(room) });
  }

  start(): void {
    this.#watching.start();
  }

  stop(): Promise<void> {
    return this.#watching.stop();
  }

  /** What the reserve is owed is not free. */
  room(): Room {
    const room = roomAt(this.path);
    const owed = this.reserve ? RESERVE_BYTES - this.reserve.bytes : 0;
    return { ...room, free: room.free - owed };
  }

  /** What is wrong and what to do, while the disk is full. */
  problem(): DiskFull | undefined {
    const room = this.room();
    return isFull(room) ? this.full(room) : undefined;
  }

  full({ free }: Room = this.room()): DiskFull {
    const wanted = formatBytes(Math.max(FULL_BYTES - free, MIB));
    return new DiskFull(
      `The disk that holds the data folder ${this.path} is full. Free at least ${wanted} there` +
        `${this.reserve ? ", for example by deleting threads" : ""}. Work goes on by itself once there is room.`,
    );
  }

  /** Throws `DiskFull` unless the embedded database has room for this. */
  require(need: RoomNeed): void {
    if (need === "progress" && (this.reserve?.bytes ?? 0) > KEPT_FOR_DELETING) return;
    const problem = this.problem();
    if (problem) throw problem;
  }

  /** The same for new work, once the caches have given what they can. */
  async admit(): Promise<void> {
    if (!this.reserve || !this.problem()) return;
    await this.makeRoom();
    this.require("new work");
  }

  /**
   * Evicts from the caches on one disk until it is no longer low, and returns its room. `measure` is for a disk that
   * only a sandbox can see. With `all`, everything idle goes.
   */
  async makeRoom(measure: () => Room | Promise<Room> = () => this.room(), all = false): Promise<Room> {
    for (;;) {
      const room = await measure();
      if (!(await this.#evictOne(room, all || isLow(room)))) return room;
    }
  }

  /** Call before writing small files that must not wait for room. */
  freeCrumb(): void {
    if (this.#crumbs >= MAX_CRUMBS || roomAt(this.path).free >= CRUMB_BYTES) return;
    if (this.reserve?.release(CRUMB_BYTES)) this.#crumbs++;
  }

  async #evictOne(room: Room, short: boolean): Promise<boolean> {
    for (const cache of this.#caches) {
      const evicted = await cache.evict(room, short).catch((error) => {
        this.log.debug({ err: error }, "Cannot evict from a cache");
        return false;
      });
      if (evicted) return true;
    }
    return false;
  }

  async #look(): Promise<void> {
    this.freeCrumb();
    const room = await this.makeRoom();
    const full = isFull(room);
    if (full && !this.#wasFull) this.log.error({ error: "DiskFull" }, this.full(room).message);
    if (!full && this.#wasFull) this.log.info({}, "The data folder's disk has room again.");
    this.#wasFull = full;
    if (!full) this.#crumbs = 0;
    await this.reserve?.refill();
  }
}
