image:
  # Required. Build deploy/docker/Dockerfile, and push it where the nodes can pull it.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# It holds tls.crt, tls.key and ca.crt, as cert-manager writes them. The certificate is for
# RELEASE-collector.NAMESPACE.svc.
tlsSecret: steptrace-tls
# It holds access, agent.token and prometheus.token.
tokenSecret: steptrace-tokens

collector:
  # Both are required. The cap, such as 400GB, should be a fifth below the volume's size, such as 500Gi.
  maxDisk: ""
  volumeSize: ""
  storageClass: ""
  # Where a browser reaches port 7711. The dashboards' links lead there.
  pages: https://localhost:7711
  # Further flags, such as --keep-events=7d.
  args: []
  serviceType: ClusterIP
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

# Several collectors on Kafka, as docs/cluster.md describes. Each gets the volume and the cap above.
# The certificate must then also be for *.NAMESPACE.svc, and the token secret must hold peer.token.
cluster:
  # The brokers, as HOST:PORT. With none, there is one collector.
  kafka: []
  shards: 2
  replicas: 2
  # A secret whose key kafka.properties has librdkafka's settings for TLS and SASL. Its other keys
  # are files in /etc/steptrace-kafka.
  kafkaSecret: ""

agent:
  spoolCap: 1GiB
  # On the node, so that what is spooled outlasts the pod.
  statePath: /var/lib/steptrace-agent
  args: []
  # Often "nvidia". NVML is there only under NVIDIA's runtime.
  runtimeClassName: ""
  priorityClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

# A ServiceMonitor and a PrometheusRule, for the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
