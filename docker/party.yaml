# One party of a real deployment. Copy it to a folder of its own as compose.yaml, and follow docs/operations/containers.md.
#
# In .env beside it, PEER_ADDRESS is this machine's address at which the other parties connect.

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

services:
  setup:
    <<: *container
    profiles: [tools]
    restart: "no"
    network_mode: none
    entrypoint: triplemint-setup
    environment: {REST_NAME: "${REST_NAME:-}"}
    volumes: ["party:/party", "worker:/worker"]
  cli:
    <<: *container
    profiles: [tools]
    restart: "no"
    entrypoint: triplemint
    environment: {<<: *settings, TRIPLEMINT_PASSPHRASE: null}
    working_dir: /work
    volumes: ["party:/party", "./work:/work:ro"]

  node:
    <<: *container
    command: triplemint serve --dir /party
    environment: {<<: *settings, TRIPLEMINT_API_HOST: 0.0.0.0}
    volumes: ["party:/party"]
    ports:
      - "127.0.0.1:${NODE_PORT-8100}:8100"
      - "${PEER_ADDRESS:-127.0.0.1}:${NODE_PEER_PORT-8102}:8102"
  engine:
    <<: *container
    command: triplemint engine --dir /party
    environment: {<<: *settings, TRIPLEMINT_API_HOST: 0.0.0.0}
    volumes: ["party:/party"]
    ports:
      - "127.0.0.1:${ENGINE_PORT-8101}:8101"
      - "${PEER_ADDRESS:-127.0.0.1}:${ENGINE_PEER_PORT-8103}:8103"
  worker:
    <<: *container
    command: >-
      triplemint worker --url https://node:8100 --token-file /worker/token --ca-file /worker/rest.pem
      --broker redis://redis:6379/0
    volumes: ["worker:/worker:ro"]
  redis:
    <<: *container
    image: ${REDIS_IMAGE:-redis:7-bookworm}
    pull_policy: if_not_present
    user: redis
    command: [redis-server, --save, "", --protected-mode, "no"]
    tmpfs: [/data]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 10s, timeout: 10s}

volumes:
  party: {}
  worker: {}
