# Two replicas on one PostgreSQL, which also holds the checkpoints. See docs/deployment.md.
name: tidemark

x-database-url: &database-url postgres://tidemark:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/tidemark

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    TIDEMARK_DATABASE_URL: *database-url
    TIDEMARK_CHECKPOINT_STORE: *database-url
    TIDEMARK_API_KEY: ${TIDEMARK_API_KEY:?set it to the key that callers must bring}
    ANTHROPIC_API_KEY:
    GITHUB_READ_TOKEN:
  # worker.drainSeconds is 25, and a server ends within 15 s of that.
  stop_grace_period: 45s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # Bubblewrap makes a user namespace, mounts folders in it, and mounts a new /proc: one line for each.
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

services:
  # Each has a data folder of its own.
  one:
    <<: *replica
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["one:/data", "./config:/app/config:ro"]
  two:
    <<: *replica
    ports: ["127.0.0.1:7421:7420"]
    volumes: ["two:/data", "./config:/app/config:ro"]

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tidemark
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # While it sets itself up, it answers on its socket and not yet over TCP.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tidemark]
      interval: 2s
      retries: 30

volumes:
  one:
  two:
  postgres:
