{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  # Makes the `job` label "steptrace", whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "steptrace.selector" (list . "collector") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: 15s
      tlsConfig:
        serverName: {{ include "steptrace.collectorHost" . }}
        ca:
          secret: {name: {{ .Values.tlsSecret }}, key: ca.crt}
      authorization:
        credentials: {name: {{ .Values.tokenSecret }}, key: prometheus.token}
      relabelings:
        - {targetLabel: pages, replacement: {{ quote .Values.collector.pages }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "files/steptrace-*.yml" }}
    {{- (fromYaml ($.Files.Get $path)).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ base $path | trimPrefix "steptrace-" | trimSuffix ".json" }}-dashboard
  labels: {{ toJson $.Values.dashboards.labels }}
data: {{- ($.Files.Glob $path).AsConfig | nindent 2 }}
{{- end }}
{{- end }}
