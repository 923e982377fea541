# PostgreSQL, Redis and S3 for Anser on this machine's loopback. The passwords go in .env beside this file:
#
#   (umask 077; for name in POSTGRES REDIS S3; do echo "${name}_PASSWORD=$(openssl rand -hex 24)"; done >.env)
#   docker compose up --wait
name: anser

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: anser
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?belongs in .env}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    healthcheck:
      # Over TCP, as the server that makes the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=anser]
      interval: 5s
      start_period: 1m

  redis:
    image: redis:8
    restart: unless-stopped
    # Nothing in it needs to last.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?belongs in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its master, filer and volume server ask for no password, and so stay on the container's own loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: anser
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?belongs in .env}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    stop_grace_period: 1m
    healthcheck:
      # It makes the bucket if that is missing, so healthy means ready for Anser.
      test:
        - CMD-SHELL
        - >-
          ask() { echo "$$1" | weed shell -master=127.0.0.1:9333; };
          ask s3.bucket.list | grep -qw anser || { ask 's3.bucket.create -name anser'; false; }
      interval: 10s
      timeout: 20s
      start_period: 2m

volumes:
  postgres:
  s3:
