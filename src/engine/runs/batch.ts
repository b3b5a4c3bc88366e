// Everything that a write holds goes to the database as one statement, which also checks that the write is allowed.

import { compress, compressedBody } from "../../platform/db/compression.js";
import { prepared, type Queryable } from "../../platform/db/database.js";
import type { DocumentWriter, NewParts } from "../../platform/db/documents.js";
import type { CheckpointKind, CheckpointState } from "../../storage/checkpoints/rows.js";
import {
  type Appender,
  COUNT_EVENTS,
  type EncodedEvent,
  eventParameters,
  STORE_EVENTS,
  type Totals,
} from "../events/append.js";
import { LOCKED_COLUMNS, type LockedThread } from "../threads/lock.js";
import { searchableValues } from "../threads/searchable-values.js";
import { edit, write } from "../threads/status.js";
import type { NamedState } from "./agent.js";

/**
 * Gives the SQL that inserts an agent's rows, from the parameter that holds them as a JSON array. In it `$1` is the
 * thread's id and `$2` the run's. It must select `FROM thread`, which is empty when the write is refused.
 */
export type RowKind = (rows: string) => string;

export interface Author extends Appender {
  format: string;
}

/** An attempt's numbered write, or a change to a thread at rest whose head is still the one given. */
export type Permit = { write: number } | { headId: string | null };

interface Mark {
  checkpoint_id: string;
  parent_id: string | null;
  kind: CheckpointKind;
  state: string;
  /** How many of the batch's events it accounts for. */
  events: number;
}

const ADDITION = { threadId: "$1", events: "cardinality($4::text[])", headId: "$9", searchable: "$10" };

/** An outcome may be a checkpoint of an earlier run, whose tasks have moved on. A run being rolled back leaves it be. */
const STORE_MARKS: RowKind = (rows) => `
  INSERT INTO tidemark.checkpoints
    (checkpoint_id, thread_id, owner, parent_id, run_id, attempt, kind, format, state, event_seq)
  SELECT checkpoint_id, $1, owner, parent_id, $2, $3, kind, format, ${compressedBody("state")}, before + events
  FROM thread, json_to_recordset(${rows}::text::json)
    AS mark (checkpoint_id uuid, parent_id uuid, kind text, format text, state text, events integer)
  ON CONFLICT (checkpoint_id, thread_id) DO UPDATE
    SET kind = excluded.kind, state = excluded.state, event_seq = excluded.event_seq
    WHERE NOT EXISTS (SELECT FROM run WHERE cancel_action = 'rollback')`;

function statement(transition: string, kinds: RowKind[]): string {
  return prepared(`
    WITH thread AS (
      ${transition}
      RETURNING ${LOCKED_COLUMNS}, last_seq - cardinality($4::text[]) AS before
    ), parts AS (
      INSERT INTO tidemark.parts (thread_id, digest, body)
      SELECT $1, digest, ${compressedBody("body")} FROM thread, unnest($7::text[], $8::text[]) AS part (digest, body)
      ON CONFLICT DO NOTHING
    ), ${STORE_EVENTS}, run AS (
      UPDATE tidemark.runs SET ${COUNT_EVENTS}, checkpoint_id = coalesce($9, checkpoint_id), report = coalesce($11, report)
      FROM thread, total WHERE run_id = $2 RETURNING event_count, event_bytes, cancel_action
    ) ${kinds.map((kind, index) => `, rows_${index} AS (${kind(`$${12 + index}`)})`).join("")}
    SELECT * FROM thread LEFT JOIN run ON true`);
}

export class Batch {
  readonly events: EncodedEvent[] = [];
  readonly parts: NewParts = new Map();
  report: Buffer | null = null;
  readonly #rows = new Map<RowKind, object[]>();
  /** By id. */
  readonly #marks = new Map<string, Mark>();
  #head: { id: string; kind: CheckpointKind; searchable: string } | undefined;

  /** Whether it holds more than events and parts. */
  get hasState(): boolean {
    return this.#rows.size > 0 || this.#marks.size > 0;
  }

  add(kind: RowKind, row: object): void {
    const rows = this.#rows.get(kind) ?? [];
    this.#rows.set(kind, rows);
    rows.push(row);
  }

  mark(writer: DocumentWriter, named: NamedState, kind: CheckpointKind): void {
    const { checkpointId: id, parentId: parent_id, values, tasks, native } = named;
    const state = writer.encode({ values, tasks, native } satisfies CheckpointState, this.parts);
    this.#marks.set(id, { checkpoint_id: id, parent_id, kind, state, events: this.events.length });
    this.#head = { id, kind, searchable: searchableValues(values) };
  }

  /** Returns the thread as it is afterwards, locked if `db` is a transaction, or nothing if the write was refused. */
  async store(db: Queryable, author: Author, permit: Permit): Promise<(LockedThread & Totals) | undefined> {
    const marks = [...this.#marks.values()].map((mark) => ({
      ...mark,
      state: compress(mark.state),
      format: author.format,
    }));
    // A fixed order keeps the number of different statements small.
    const rows = [...this.#rows].sort(([a], [b]) => a.name.localeCompare(b.name));
    if (marks.length > 0) rows.push([STORE_MARKS, marks]);
    const head = this.#head;
    const fenced = "write" in permit;
    const transition = fenced
      ? write({ ...ADDITION, runId: "$2", attempt: "$3", number: "$6" })
      : edit({ ...ADDITION, oldHeadId: "$6" }, head?.kind);
    const kinds = rows.map(([kind]) => kind);
    const [thread] = await db.query<LockedThread & Totals>(statement(transition, kinds), [
      ...eventParameters(author, this.events),
      fenced ? permit.write : permit.headId,
      [...this.parts.keys()],
      [...this.parts.values()].map(compress),
      head?.id ?? null,
      head?.searchable ?? null,
      this.report,
      ...rows.map(([, list]) => JSON.stringify(list)),
    ]);
    return thread;
  }
}
