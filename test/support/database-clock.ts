import { queryOnce } from "./postgres.js";

/** Makes `now()` settable for every later connection to a database, and returns the function that sets it. It runs on. */
export async function settableClock(databaseUrl: string): Promise<(time: string) => Promise<unknown>> {
  await queryOnce(
    databaseUrl,
    `CREATE SCHEMA clock;
     CREATE TABLE clock.shift AS SELECT 0::float8 AS seconds;
     CREATE FUNCTION clock.now() RETURNS timestamptz STABLE LANGUAGE sql
       AS 'SELECT pg_catalog.now() + make_interval(secs => seconds) FROM clock.shift';
     ALTER DATABASE ${new URL(databaseUrl).pathname.slice(1)} SET search_path = public, clock, pg_catalog`,
  );
  // The queue reads the time through a function of its own, which exists once a server has started.
  return (time) =>
    queryOnce(
      databaseUrl,
      `UPDATE clock.shift SET seconds = extract(epoch FROM '${time}'::timestamptz - pg_catalog.now());
       CREATE OR REPLACE FUNCTION tidemark_queue.job_now() RETURNS timestamptz STABLE LANGUAGE sql
         AS 'SELECT clock.now()'`,
    );
}
