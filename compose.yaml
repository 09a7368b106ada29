# Three parties on one machine, to try triplemint: docker compose up. See docs/operations/containers.md.
#
# Each party has its own volumes and its own network, on which its services are called node, engine and redis. All that
# parties share is the network `links`, and their public cards. For a real deployment, use docker/party.yaml.

x-container: &container
  image: ${IMAGE:-triplemint}
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-settings: &settings
  TRIPLEMINT_API_NAME: node
  TRIPLEMINT_ENGINE_API_NAME: engine
  TRIPLEMINT_TLS_CERTIFICATE: rest.pem
  TRIPLEMINT_TLS_KEY: keys/rest.key
  TRIPLEMINT_BROKER: redis://redis:6379/0

x-setup: &setup
  <<: *container
  restart: "no"
  network_mode: none
  environment: {PARTIES: party1 party2 party3}

# REST listens on the party's own network only, which is why api_host is a name there.
x-node: &node
  <<: *container
  command: triplemint serve --dir /party
  environment: {<<: *settings, TRIPLEMINT_API_HOST: node}

x-engine: &engine
  <<: *container
  command: triplemint engine --dir /party
  environment: {<<: *settings, TRIPLEMINT_API_HOST: engine}

x-worker: &worker
  <<: *container
  command: >-
    triplemint worker --url https://node:8100 --token-file /worker/token --ca-file /worker/rest.pem
    --broker redis://redis:6379/0

# Tasks hold no data, and the node replaces lost ones, so Redis saves nothing.
x-redis: &redis
  <<: *container
  image: ${REDIS_IMAGE:-redis:7-bookworm}
  pull_policy: if_not_present
  user: redis
  command: [redis-server, --save, "", --protected-mode, "no"]
  tmpfs: [/data]
  healthcheck: {test: [CMD, redis-cli, ping], interval: 10s, timeout: 10s}

services:
  setup1:
    <<: *setup
    build:
      context: .
      dockerfile: docker/Dockerfile
      network: ${BUILD_NETWORK:-default}
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1-slim-bookworm}
        PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.11-slim-bookworm}
    command: triplemint-setup party1 node1 --engine-host engine1
    volumes: ["party1:/party", "worker1:/worker", "cards:/cards"]
  node1:
    <<: *node
    depends_on: &after-setup1 {setup1: {condition: service_completed_successfully}}
    volumes: ["party1:/party"]
    networks: {party1: {aliases: [node]}, links: {}}
    ports: ["127.0.0.1:${NODE1_PORT-8100}:8100"]
  engine1:
    <<: *engine
    depends_on: *after-setup1
    volumes: ["party1:/party"]
    networks: {party1: {aliases: [engine]}, links: {}}
    ports: ["127.0.0.1:${ENGINE1_PORT-8101}:8101"]
  worker1:
    <<: *worker
    depends_on: *after-setup1
    volumes: ["worker1:/worker:ro"]
    networks: [party1]
  redis1:
    <<: *redis
    networks: {party1: {aliases: [redis]}}

  setup2:
    <<: *setup
    depends_on: [setup1]
    command: triplemint-setup party2 node2 --engine-host engine2
    volumes: ["party2:/party", "worker2:/worker", "cards:/cards"]
  node2:
    <<: *node
    depends_on: &after-setup2 {setup2: {condition: service_completed_successfully}}
    volumes: ["party2:/party"]
    networks: {party2: {aliases: [node]}, links: {}}
    ports: ["127.0.0.1:${NODE2_PORT-8200}:8100"]
  engine2:
    <<: *engine
    depends_on: *after-setup2
    volumes: ["party2:/party"]
    networks: {party2: {aliases: [engine]}, links: {}}
    ports: ["127.0.0.1:${ENGINE2_PORT-8201}:8101"]
  worker2:
    <<: *worker
    depends_on: *after-setup2
    volumes: ["worker2:/worker:ro"]
    networks: [party2]
  redis2:
    <<: *redis
    networks: {party2: {aliases: [redis]}}

  setup3:
    <<: *setup
    depends_on: [setup1]
    command: triplemint-setup party3 node3 --engine-host engine3
    volumes: ["party3:/party", "worker3:/worker", "cards:/cards"]
  node3:
    <<: *node
    depends_on: &after-setup3 {setup3: {condition: service_completed_successfully}}
    volumes: ["party3:/party"]
    networks: {party3: {aliases: [node]}, links: {}}
    ports: ["127.0.0.1:${NODE3_PORT-8300}:8100"]
  engine3:
    <<: *engine
    depends_on: *after-setup3
    volumes: ["party3:/party"]
    networks: {party3: {aliases: [engine]}, links: {}}
    ports: ["127.0.0.1:${ENGINE3_PORT-8301}:8101"]
  worker3:
    <<: *worker
    depends_on: *after-setup3
    volumes: ["worker3:/worker:ro"]
    networks: [party3]
  redis3:
    <<: *redis
    networks: {party3: {aliases: [redis]}}

networks:
  links: {internal: true}
  party1: {}
  party2: {}
  party3: {}

volumes:
  cards: {}
  party1: {}
  party2: {}
  party3: {}
  worker1: {}
  worker2: {}
  worker3: {}
