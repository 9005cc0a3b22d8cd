# A collector, this host's agent, Prometheus and Grafana. See docs/containers.md.
name: steptrace

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Secrets keep their owner and mode, so each service reads them by their group.
  group_add: ["${CREDENTIALS_GID:?set it to the group of ./credentials, which is `id -g`}"]

services:
  collector:
    <<: *service
    image: steptrace
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    command:
      - collector
      - --data=/var/lib/steptrace/store
      - --max-disk=${MAX_DISK:?choose a cap for the store, such as 200GB}
      - --listen=:7710
      - --http=:7711
      - --tls-cert=/run/secrets/server.pem
      - --tls-key=/run/secrets/server.key
      - --access=/run/secrets/access
    read_only: true
    ports: ["${PUBLISH_ON:-127.0.0.1}:7710:7710", "${PUBLISH_ON:-127.0.0.1}:7711:7711"]
    secrets: [server.pem, server.key, access]
    volumes: ["store:/var/lib/steptrace"]

  agent:
    <<: *service
    image: steptrace
    pull_policy: never
    depends_on: [collector]
    # A job trusts only root's agent and its own user's. It has none of root's powers.
    user: "0"
    # To learn how a job's processes end, and the host's name.
    pid: host
    uts: host
    command:
      - agent
      - --state=/var/lib/steptrace-agent/state
      - --all-users
      - --socket=/run/steptrace/agent.sock
      - --collector=collector:7710
      - --tls-ca=/run/secrets/ca.pem
      - --token-file=/run/secrets/agent.token
    read_only: true
    secrets: [ca.pem, agent.token]
    volumes: ["spool:/var/lib/steptrace-agent", "/run/steptrace:/run/steptrace"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [ca.pem, prometheus.token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus:/etc/steptrace:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.3.0
    environment:
      STEPTRACE_PROMETHEUS: http://prometheus:9090
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana.password
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana.password]
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/usr/share/steptrace/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  access: {file: credentials/access}
  agent.token: {file: credentials/agent.token}
  ca.pem: {file: credentials/ca.pem}
  grafana.password: {file: credentials/grafana.password}
  prometheus.token: {file: credentials/prometheus.token}
  server.key: {file: credentials/server.key}
  server.pem: {file: credentials/server.pem}

volumes:
  grafana:
  prometheus:
  spool:
  store:
