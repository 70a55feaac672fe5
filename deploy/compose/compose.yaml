# effortgate with PostgreSQL, Prometheus and Grafana. docs/deploy.md says how to start it.
name: effortgate

services:
  effortgate:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      EFFORTGATE_UPSTREAMS__DEFAULT__URL: ${UPSTREAM:?Set UPSTREAM to a base URL or a preset}
      EFFORTGATE_UPSTREAMS__DEFAULT__API_KEY: ${UPSTREAM_KEY:-}
      EFFORTGATE_ADMIN_KEY: ${ADMIN_KEY:?Set ADMIN_KEY to eg- and 24 or more random characters}
      EFFORTGATE_DATABASE_URL: postgresql://effortgate@postgres/effortgate
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD} # outside the URL, so that any character will do
      EFFORTGATE_METRICS_PORT: "9464"
    ports: ["127.0.0.1:8484:8484"]
    volumes: ["spool:/data"]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 630s # limits.drain_seconds, and time to flush
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8484/readyz')"]
      interval: 10s
      start_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: effortgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP, on which it does not listen while it sets itself up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=effortgate]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../grafana/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./datasource.yaml:/etc/grafana/provisioning/datasources/effortgate.yaml:ro
      - ./dashboards.yaml:/etc/grafana/provisioning/dashboards/effortgate.yaml:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  spool:
  postgres:
  prometheus:
  grafana:
