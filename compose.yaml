# A cluster on one machine, with no TLS. docs/guides/deploy.md says how to use it.
x-isobar: &isobar
  build: .
  image: isobar
  init: true
  restart: unless-stopped
  depends_on: [zookeeper, store]
  environment:
    ISOBAR_TOKEN: ${ISOBAR_TOKEN:?set it to a long random word}
  volumes: [data:/data, state:/state]

services:
  zookeeper:
    image: zookeeper:3.9
    restart: unless-stopped
    volumes: [zookeeper:/data, zookeeper-log:/datalog]
  store:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, ""]
  nimbus:
    <<: *isobar
    command: >-
      nimbus --zookeeper zookeeper:2181 --state-store redis://store:6379 --checkpoints /state
      --listen 0.0.0.0:8470 --advertise nimbus
    ports: ["127.0.0.1:8470:8470"]
  supervisor:
    <<: *isobar
    command: supervisor --zookeeper zookeeper:2181 --listen 0.0.0.0
    deploy: {replicas: 2}

volumes:
  data:
  state:
  zookeeper:
  zookeeper-log:
