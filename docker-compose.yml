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
    # For a Prometheus on the same network. The port is not published.
    TRIAGEWATCH_METRICS_HOST: 0.0.0.0
    TRIAGEWATCH_METRICS_PORT: 9464
    # These come from the shell or a .env file, when they are set there.
    TRIAGEWATCH_PREFIX:
    TRIAGEWATCH_LABEL_WAIT:
    TRIAGEWATCH_ALARM_DETECTORS:
    TRIAGEWATCH_PROMOTION:
    TRIAGEWATCH_ENCODER:
    TRIAGEWATCH_URGENCY:
    TRIAGEWATCH_SUBGROUPS:
    TRIAGEWATCH_BLIND_SHARE:
    TRIAGEWATCH_APPROVERS:
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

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
    volumes: &model-volumes
      - home:/data
      - huggingface:/home/triagewatch/.cache/huggingface
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, inference]

  monitor:
    <<: *service
    command: [run, monitor]
    volumes: ["home:/data:ro"] # for the notes in the archive
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, monitor]

  retrain:
    <<: *service
    command: [run, retrain]
    volumes: *model-volumes
    healthcheck:
      <<: *health
      test: [CMD, triagewatch, health, retrain]

  console:
    <<: *service
    command: [console, --host, 0.0.0.0]
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["home:/data"]

volumes:
  kafka:
  redis:
  home:
  huggingface:
