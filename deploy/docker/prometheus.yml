global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/steptrace/steptrace-rules.yml, /etc/steptrace/steptrace-alerts.yml]

scrape_configs:
  - job_name: steptrace
    scheme: https
    tls_config: {ca_file: /run/secrets/ca.pem}
    authorization: {credentials_file: /run/secrets/prometheus.token}
    static_configs:
      - targets: ["collector:7711"]
        labels:
          # Where a browser reaches the collector.
          pages: https://localhost:7711
