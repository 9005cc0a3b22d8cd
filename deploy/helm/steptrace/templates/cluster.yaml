{{- if .Values.cluster.kafka }}
{{- $selector := include "steptrace.selector" (list . "collector") }}
{{- $pods := until (include "steptrace.collectors" . | int) }}
# A shard's replicas follow each other, so that new shards are new pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-shards
data:
  {{- range $pods }}
  {{ $.Release.Name }}-collector-{{ . }}.toml: 'shard = "{{ div . $.Values.cluster.replicas }}/{{ $.Values.cluster.shards }}"'
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-collector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- range $pods }}
---
# By these the collectors reach each other.
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-collector-{{ . }}
  labels: {{- include "steptrace.selector" (list $ "peer") | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $.Release.Name }}-collector-{{ . }}
  ports:
    - {name: grpc, port: 7710, targetPort: grpc}
{{- end }}
{{- end }}
