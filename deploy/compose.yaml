# callfold and its stores on one machine, published on loopback only. From a checkout:
#   (umask 077; echo "STORE_PASSWORD=$(openssl rand -hex 16)" >deploy/.env)   # once; the stores keep their first password
#   docker compose -f deploy/compose.yaml up --wait
#   docker compose -f deploy/compose.yaml exec callfold callfold keys create --platform
name: callfold
services:
  callfold:
    build: ..
    restart: unless-stopped
    stop_grace_period: 20s
    depends_on:
      redis: {condition: service_started}
      postgres: {condition: service_healthy}
      clickhouse: {condition: service_started}
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:7411/readyz"], interval: 5s}
    ports: ["127.0.0.1:7410:7410", "127.0.0.1:7411:7411"]
    environment:
      CALLFOLD_PLAINTEXT: "true"
      CALLFOLD_REDIS_URL: redis://:${STORE_PASSWORD:?set STORE_PASSWORD}@redis:6379
      CALLFOLD_POSTGRES_URL: postgres://callfold:${STORE_PASSWORD}@postgres/callfold
      CALLFOLD_CLICKHOUSE_URL: clickhouse://callfold:${STORE_PASSWORD}@clickhouse:9000/callfold
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf]
    configs: [{source: redis, target: /etc/redis.conf}]
    volumes: ["redis:/data"]
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment: {POSTGRES_USER: callfold, POSTGRES_PASSWORD: "${STORE_PASSWORD}"}
    # Over TCP, which is closed while the image first sets the database up.
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, callfold], interval: 2s, retries: 30}
    volumes: ["postgres:/var/lib/postgresql"]
  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_DB: callfold
      CLICKHOUSE_USER: callfold
      CLICKHOUSE_PASSWORD: ${STORE_PASSWORD}
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1"
    volumes: ["clickhouse:/var/lib/clickhouse"]
configs:
  redis:
    content: |
      requirepass ${STORE_PASSWORD}
      appendonly yes
      appendfsync always
      maxmemory 2gb
      maxmemory-policy noeviction
volumes: {redis: {}, postgres: {}, clickhouse: {}}
