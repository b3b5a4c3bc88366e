# Stands in for the Compose file's PostgreSQL image, and reads the same variables. The context is a conda environment.
FROM debian:local
ARG PREFIX
COPY . ${PREFIX}
ENV PATH=${PREFIX}/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data
RUN mkdir -p $PGDATA && chown 1000:1000 $PGDATA
USER 1000:1000
STOPSIGNAL SIGINT
CMD set -e; \
  if [ ! -f $PGDATA/PG_VERSION ]; then \
    echo "$POSTGRES_PASSWORD" > /tmp/password; \
    initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --encoding=UTF8 --locale=C --no-sync; \
    echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf; \
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres; \
  fi; \
  exec postgres --listen_addresses='*'
