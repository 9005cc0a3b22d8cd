apiVersion: 1
providers:
  - name: steptrace
    folder: steptrace
    type: file
    options:
      path: /usr/share/steptrace/grafana/dashboards
