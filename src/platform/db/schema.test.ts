import { expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { migrate } from "./migrate.js";

// The dump makes a migration's whole effect show in review. Update it with: npx vitest run src/platform/db/schema -u
test("the migrations give the schema in schema.txt", async () => {
  const db = await openDatabase("postgres");
  await migrate(db);
  const rows = await db.query(`
    WITH tables AS (SELECT oid, relname FROM pg_class WHERE relnamespace = 'tidemark'::regnamespace AND relkind = 'r')
    SELECT relname, line FROM (
      SELECT relname, attnum AS place, concat_ws(' ', attname, format_type(atttypid, atttypmod),
        CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid)) AS line
      FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
      LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
      UNION ALL
      SELECT relname, 1000, pg_get_constraintdef(pg_constraint.oid)
      FROM tables JOIN pg_constraint ON conrelid = tables.oid AND contype IN ('c', 'f')
      UNION ALL
      SELECT relname, 2000, pg_get_indexdef(indexrelid) FROM tables JOIN pg_index ON indrelid = tables.oid
    ) AS lines ORDER BY relname, place, line COLLATE "C"`);
  await db.close();
  const dump = rows.map(
    ({ relname, line }, index) => `${rows[index - 1]?.relname === relname ? "" : `${relname}\n`}  ${line}\n`,
  );
  await expect(dump.join("")).toMatchFileSnapshot("./schema.txt");
});
