# A team's Skerry on one host: `scripts/make-env`, then `docker compose up --detach`.
# Settings go in .env. See docs/deploying.md.

x-unprivileged: &unprivileged
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, unlike the default

x-skerry: &skerry
  <<: *unprivileged
  build: .
  init: true
  env_file: .env
  environment:
    DATABASE_URL: postgres://skerry:${POSTGRES_PASSWORD:?run scripts/make-env}@postgres:5432/skerry
    REDIS_URL: redis://:${REDIS_PASSWORD:?run scripts/make-env}@redis:6379
    SKERRY_SECRET_KEY: ${SKERRY_SECRET_KEY:?run scripts/make-env}
    SKERRY_ENCRYPTION_KEY: ${SKERRY_ENCRYPTION_KEY:?run scripts/make-env}
    SKERRY_FILES: ${SKERRY_FILES:-/srv/files}
  networks: [default, stores]
  depends_on:
    web: { condition: service_healthy } # it brings the database up to date

x-checked: &checked
  interval: 30s
  timeout: 20s
  start_period: 2m

services:
  postgres:
    <<: *unprivileged
    image: postgres:17
    user: postgres
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: skerry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/make-env}
    shm_size: 256m
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      # By TCP, since the image's first start listens on a socket while it sets the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skerry]
      interval: 5s
      start_period: 1m

  redis:
    <<: *unprivileged
    image: redis:7
    user: redis
    # It holds only messages that may be lost, and counters.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run scripts/make-env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run scripts/make-env}
    networks: [stores]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  web:
    <<: *skerry
    command: [skerry, web, --host, 0.0.0.0, --port, "8420", --processes, "2"]
    ports: ["127.0.0.1:${SKERRY_PORT:-8420}:8420"] # for a TLS proxy on this host
    volumes: ["files:/srv/files", "home:/var/lib/skerry"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/readyz')"]
      interval: 10s

  scheduler:
    <<: *skerry
    command: [skerry, scheduler]
    healthcheck:
      <<: *checked
      test: [CMD, skerry, doctor, this-scheduler]

  worker:
    <<: *skerry
    command: [skerry, worker]
    volumes: ["files:/srv/files"]
    shm_size: 1g
    stop_grace_period: 30s
    healthcheck:
      <<: *checked
      test: [CMD, skerry, doctor, this-worker]

networks:
  stores:
    internal: true

volumes:
  database:
  files:
  home:
