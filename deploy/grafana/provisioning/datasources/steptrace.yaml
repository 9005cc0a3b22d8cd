# Leave this out if Grafana knows the Prometheus already.
apiVersion: 1
datasources:
  - name: steptrace
    uid: steptrace
    type: prometheus
    access: proxy
    url: $STEPTRACE_PROMETHEUS
    jsonData:
      timeInterval: 15s
