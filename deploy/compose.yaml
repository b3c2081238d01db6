# A cluster on one machine, with its dashboard. It has no TLS, so it is published on loopback only.
# docs/operating.md says how to make the .env that it needs.
name: promptlathe

x-lathe: &lathe
  image: promptlathe:0.2.0
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  LATHE_AMQP_URL: amqp://lathe:${SERVICES_PASSWORD:?}@rabbitmq
  LATHE_MASTER_KEY: ${LATHE_MASTER_KEY:?}
  LATHE_HTTP: 0.0.0.0:7601
  LATHE_LOG_FORMAT: json
  LATHE_ALLOW_PLAINTEXT: "true" # between containers of this machine

services:
  coordinator:
    <<: *lathe
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [coordinator]
    environment:
      <<: *environment
      LATHE_LISTEN: 0.0.0.0:7600
      LATHE_DATABASE_URL: postgres://lathe:${SERVICES_PASSWORD:?}@postgres/lathe
      LATHE_ADMIN_TOKEN: ${LATHE_ADMIN_TOKEN:?}
      LATHE_WORKER_TOKEN: ${LATHE_WORKER_TOKEN:?}
    ports: ["127.0.0.1:7600:7600", "127.0.0.1:7601:7601"]
    depends_on: [postgres, rabbitmq]

  worker:
    <<: *lathe
    pull_policy: never # the coordinator's build makes it
    command: [worker]
    environment:
      <<: *environment
      LATHE_SERVER: http://coordinator:7600
      LATHE_REDIS_URL: redis://:${SERVICES_PASSWORD:?}@redis
      LATHE_TOKEN: ${LATHE_WORKER_TOKEN:?}
      LATHE_DRAIN_SECONDS: "120"
    stop_grace_period: 130s
    deploy: { replicas: 2 }
    depends_on: [coordinator, redis]

  gateway:
    <<: *lathe
    pull_policy: never
    command: [gateway]
    environment:
      <<: *environment
      LATHE_SERVER: http://coordinator:7600
      LATHE_REDIS_URL: redis://:${SERVICES_PASSWORD:?}@redis
      LATHE_TOKEN: ${LATHE_WORKER_TOKEN:?}
    ports: ["127.0.0.1:7602:7601"]
    stop_grace_period: 40s
    depends_on: [coordinator, redis]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lathe
      POSTGRES_PASSWORD: ${SERVICES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]

  # Neither of these two holds anything that must be kept.
  rabbitmq:
    image: rabbitmq:4
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: lathe
      RABBITMQ_DEFAULT_PASS: ${SERVICES_PASSWORD:?}

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${SERVICES_PASSWORD:?}"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/lathe.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/lathe.yaml:ro
      - ./helm/files/dashboard.json:/etc/grafana/dashboards/lathe.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
  prometheus:
