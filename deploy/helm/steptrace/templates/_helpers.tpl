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
