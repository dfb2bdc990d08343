# A trial on one machine: see docs/monitoring.md. Nothing asks for a password, so every port is on loopback,
# and `docker compose down` deletes all data.
name: hoped

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  # It waits for the broker and for the input topic, which `hoped send` creates.
  hoped:
    build: ..
    depends_on: [kafka]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 30s
    environment:
      HOPED_INPUT: kafka://kafka:19092/edges
      HOPED_OUTPUT: kafka://kafka:19092/graph
      HOPED_STATE: /var/lib/hoped/state
      HOPED_REFRESH_EVERY: 10s
      HOPED_AUTH: "false"

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./trial/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/hoped/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hoped-service.json
    volumes:
      - ./trial/datasource.yaml:/etc/grafana/provisioning/datasources/hoped.yaml:ro
      - ./trial/dashboards.yaml:/etc/grafana/provisioning/dashboards/hoped.yaml:ro
      - ../helm/hoped/files/dashboards:/etc/grafana/dashboards:ro
