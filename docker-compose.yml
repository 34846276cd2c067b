# The API, workers, PostgreSQL and Redis on one machine. See docs/deployment.md.
name: cmdpkit

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-cmdpkit: &cmdpkit
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]
  # Any other CMDPKIT_* setting goes in cmdpkit.env. One under `environment` could not be changed there.
  env_file:
    - scripts/compose-defaults.env
    - path: cmdpkit.env
      required: false

x-urls: &urls
  CMDPKIT_DATABASE_URL: postgresql://cmdpkit:${POSTGRES_PASSWORD:?put a password in .env}@postgres:5432/cmdpkit
  CMDPKIT_BROKER_URL: redis://:${REDIS_PASSWORD:?put a password in .env}@redis:6379/0

x-after-migration: &after-migration
  migrate:
    condition: service_completed_successfully
  redis:
    condition: service_healthy

services:
  api:
    <<: *cmdpkit
    command: [cmdpkit, serve, --allow-host, api]
    environment:
      <<: *urls
      CMDPKIT_API_KEY: ${CMDPKIT_API_KEY:?put a key in .env}
    ports: ["${PUBLISH_ON:-127.0.0.1:8000}:8000"]
    depends_on: *after-migration
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 1m

  worker:
    <<: *cmdpkit
    command: [cmdpkit, worker]
    environment: *urls
    deploy:
      replicas: ${WORKER_REPLICAS:-1}
    depends_on: *after-migration
    # A worker exits by itself after CMDPKIT_SHUTDOWN_SECONDS, so this only has to be longer.
    stop_grace_period: 24h
    healthcheck:
      test: [CMD, cmdpkit, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 10m

  migrate:
    <<: *cmdpkit
    command: [cmdpkit, migrate]
    environment: *urls
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: cmdpkit
      POSTGRES_DB: cmdpkit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    shm_size: 256m
    healthcheck:
      # Over TCP, since the server that first sets the database up listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, cmdpkit]
      interval: 5s
      timeout: 5s
      start_period: 1m

  # It carries only wake-ups, so it keeps nothing on disk.
  redis:
    <<: *service
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put a password in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put a password in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      timeout: 5s

volumes:
  database:
