# A whole configuration, for a Prometheus beside the files that make-credentials wrote.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [steptrace-rules.yml, steptrace-alerts.yml]

scrape_configs:
  - job_name: steptrace
    scheme: https
    tls_config: {ca_file: ca.pem}
    authorization: {credentials_file: prometheus.token}
    static_configs:
      - targets: ["collector.example:7711"]
        labels:
          # Where a browser reaches the collector. The dashboards' links lead there.
          pages: https://collector.example:7711
