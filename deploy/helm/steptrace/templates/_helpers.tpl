{{/* Takes a list of the root and a component. */}}
{{- define "steptrace.selector" -}}
app.kubernetes.io/name: steptrace
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "steptrace.collectorHost" -}}
{{ .Release.Name }}-collector.{{ .Release.Namespace }}.svc
{{- end }}

{{/* What both containers have. */}}
{{- define "steptrace.container" -}}
image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What both pods have. Takes a list of the root and a component's values. */}}
{{- define "steptrace.pod" -}}
automountServiceAccountToken: false
# They would be named STEPTRACE_COLLECTOR_PORT and the like.
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- end }}

{{/* How many there are. */}}
{{- define "steptrace.collectors" -}}
{{- with .Values.cluster }}
{{- if not .kafka }}1
{{- else if lt (min .shards .replicas) 1 }}{{ fail "cluster.shards and cluster.replicas must be at least 1" }}
{{- else }}{{ mul .shards .replicas }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list of a size, and of what a bare G counts in: 1000 for Kubernetes, 1024 for steptrace. */}}
{{- define "steptrace.bytes" -}}
{{- $size := first . | toString | lower | nospace }}
{{- $unit := regexFind "[kmgtp]?i?b?$" $size }}
{{- $base := contains "i" $unit | ternary 1024 (hasSuffix "b" $unit | ternary 1000 (last .)) }}
{{- $bytes := trimSuffix $unit $size | float64 }}
{{- range get (dict "k" 1 "m" 2 "g" 3 "t" 4 "p" 5) (trunc 1 $unit) | int | until }}{{ $bytes = mulf $bytes $base }}{{ end }}
{{- printf "%.0f" $bytes }}
{{- end }}
