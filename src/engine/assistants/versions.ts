// An assistant's history. The functions that change it run with the assistant's row locked.
import { only, type Page, type Queryable } from "../../platform/db/database.js";
import { type Listing, listRows } from "../../platform/db/listing.js";
import { toSearchable } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import {
  type Assistant,
  type AssistantContent,
  type AssistantVersion,
  COLUMNS,
  CONTENT_BYTES,
  CONTENT_COLUMNS,
  contentValues,
  fromRow,
  type Row,
  VERSION_COLUMNS,
} from "./rows.js";

/** Returns the new version's number, which follows the highest, whichever is in use. */
export async function addVersion(tx: Queryable, assistantId: string, content: AssistantContent): Promise<number> {
  const rows = await tx.query<{ version: number }>(
    `INSERT INTO tidemark.assistant_versions (assistant_id, version, ${CONTENT_COLUMNS})
     SELECT $1, max(version) + 1, $2, $3, $4::text::jsonb, $5 FROM tidemark.assistant_versions WHERE assistant_id = $1
     RETURNING version`,
    [assistantId, ...contentValues(content)],
  );
  return only(rows).version;
}

export async function useVersion(tx: Queryable, assistantId: string, version: number): Promise<Assistant> {
  const chosen = "FROM tidemark.assistant_versions WHERE assistant_id = $1 AND version = $2";
  const [row] = await tx.query<Row<Assistant>>(
    `UPDATE tidemark.assistants SET (version, ${CONTENT_COLUMNS}) = (SELECT version, ${CONTENT_COLUMNS} ${chosen}),
       updated_at = now()
     WHERE assistant_id = $1 AND EXISTS (SELECT ${chosen}) RETURNING ${COLUMNS}`,
    [assistantId, version],
  );
  if (row) return fromRow(row);
  throw new TidemarkError("VersionNotFound", "not-found", `Assistant ${assistantId} has no version ${version}.`);
}

export function listVersions(
  db: Queryable,
  assistantId: string,
  { metadata = {}, ...page }: Page & { metadata?: JsonObject },
): Promise<Listing<AssistantVersion>> {
  return listRows(db, page, {
    table: "assistant_versions",
    key: "version",
    bytes: CONTENT_BYTES,
    where: "assistant_id = $1 AND metadata @> $2::text::jsonb",
    values: [assistantId, toSearchable(metadata)],
    order: "version DESC",
    async select(where, values) {
      const sql = `SELECT ${VERSION_COLUMNS} FROM tidemark.assistant_versions WHERE ${where}`;
      return (await db.query<Row<AssistantVersion>>(sql, values)).map(fromRow);
    },
  });
}
