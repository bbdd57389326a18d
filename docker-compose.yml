# Triagewatch on one machine. Kafka and Redis have no passwords, so their ports stay on loopback.
name: triagewatch

x-service: &service
  build: .
  init: true
  # On an unexpected error a service exits rather than lose a record, and expects a restart.
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    TRIAGEWATCH_KAFKA: kafka:19092
    TRIAGEWATCH_REDIS: redis://redis:6379/0
    TRIAGEWATCH_HOME: /data
    # For a Prometheus on the same network. The port is not published.
    TRIAGEWATCH_METRICS_HOST: 0.0.0.0
    TRIAGEWATCH_METRICS_PORT: 9464
    # These come from the shell or a .env file, when they are set there.
    TRIAGEWATCH_ALARM_DETECTORS:
    TRIAGEWATCH_ALERT_REMINDER:
    TRIAGEWATCH_ALERT_URLS:
    TRIAGEWATCH_ALERT_URLS_FILE:
    TRIAGEWATCH_API_TOKEN:
    TRIAGEWATCH_API_TOKEN_FILE:
    TRIAGEWATCH_APPROVERS:
    TRIAGEWATCH_ARCHIVE_RETENTION:
    TRIAGEWATCH_BLIND_SHARE:
    TRIAGEWATCH_CONSOLE_TOKEN:
    TRIAGEWATCH_CONSOLE_TOKEN_FILE:
    TRIAGEWATCH_CONSOLE_URL:
    TRIAGEWATCH_ENCODER:
    TRIAGEWATCH_FHIR_ATTRIBUTES:
    TRIAGEWATCH_FHIR_ID:
    TRIAGEWATCH_FHIR_LABEL:
    TRIAGEWATCH_FHIR_TEXT:
    TRIAGEWATCH_HL7_ATTRIBUTES:
    TRIAGEWATCH_HL7_ID:
    TRIAGEWATCH_HL7_IGNORE:
    TRIAGEWATCH_HL7_LABEL:
    TRIAGEWATCH_HL7_PATIENT_CLASSES:
    TRIAGEWATCH_HL7_PROCESSING_IDS:
    TRIAGEWATCH_HL7_SENDER:
    TRIAGEWATCH_HL7_TEXT:
    TRIAGEWATCH_JOIN_RETENTION:
    TRIAGEWATCH_KAFKA_CA_FILE:
    TRIAGEWATCH_KAFKA_CERT_FILE:
    TRIAGEWATCH_KAFKA_KEY_FILE:
    TRIAGEWATCH_KAFKA_PASSWORD:
    TRIAGEWATCH_KAFKA_PASSWORD_FILE:
    TRIAGEWATCH_KAFKA_SASL:
    TRIAGEWATCH_KAFKA_TLS:
    TRIAGEWATCH_KAFKA_USERNAME:
    TRIAGEWATCH_LABEL_CODES:
    TRIAGEWATCH_LABEL_WAIT:
    TRIAGEWATCH_LABELS_BETWEEN_FALSE_ALARMS:
    TRIAGEWATCH_LOG_FORMAT:
    TRIAGEWATCH_LOG_LEVEL:
    TRIAGEWATCH_MAX_UNDER_TRIAGE:
    TRIAGEWATCH_PREFIX:
    TRIAGEWATCH_PROMOTION:
    TRIAGEWATCH_REDIS_CA_FILE:
    TRIAGEWATCH_REDIS_PASSWORD:
    TRIAGEWATCH_REDIS_PASSWORD_FILE:
    TRIAGEWATCH_REDIS_SENTINEL_PASSWORD:
    TRIAGEWATCH_REDIS_SENTINEL_PASSWORD_FILE:
    TRIAGEWATCH_RESULTS_CA_FILE:
    TRIAGEWATCH_RESULTS_CERT_FILE:
    TRIAGEWATCH_RESULTS_KEY_FILE:
    TRIAGEWATCH_RESULTS_MAX_AGE:
    TRIAGEWATCH_RESULTS_PATIENT_NUMBER:
    TRIAGEWATCH_RESULTS_TO:
    TRIAGEWATCH_SUBGROUPS:
    TRIAGEWATCH_THREADS:
    TRIAGEWATCH_TIMEZONE:
    TRIAGEWATCH_URGENCY:
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
  volumes:
    - home:/data
    - huggingface:/home/triagewatch/.cache/huggingface
    # For triagewatch.toml, certificates and passwords.
    - &config ./config:/etc/triagewatch:ro

x-health: &health
  interval: 15s
  timeout: 15s
  retries: 4
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    environment:
      CLUSTER_ID: dHJpYWdld2F0Y2gtbWFpbg
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client is sent on to the advertised address, which differs inside and outside Docker.
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      # redis-cli also succeeds on an error reply, such as the one given while data is loading.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  inference:
    <<: *service
    command: [run, inference]
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, inference]

  monitor:
    <<: *service
    command: [run, monitor]
    volumes: ["home:/data:ro", *config] # for the notes in the archive
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, monitor]

  retrain:
    <<: *service
    command: [run, retrain]
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, retrain]

  console:
    <<: *service
    command: [console, --host, 0.0.0.0]
    ports: ["127.0.0.1:8787:8787"]

  # Each of these starts once it is named in COMPOSE_PROFILES.
  listen:
    <<: *service
    profiles: [listen]
    command: [listen, --host, 0.0.0.0]
    ports: ["127.0.0.1:2575:2575"]
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, listen]

  serve:
    <<: *service
    profiles: [serve]
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8788:8788"]
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, serve]

  results:
    <<: *service
    profiles: [results]
    command: [run, results]
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, results]

  alerts:
    <<: *service
    profiles: [alerts]
    command: [run, alerts]
    depends_on: {} # it must speak when the servers are down
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, alerts]

volumes:
  kafka:
  redis:
  home:
  huggingface:
