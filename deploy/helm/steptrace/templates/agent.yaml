{{- $selector := include "steptrace.selector" (list . "agent") }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{- $selector | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- include "steptrace.pod" (list . .Values.agent) | nindent 6 }}
      {{- with .Values.agent.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      {{- with .Values.agent.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      # To learn how a job's processes end.
      hostPID: true
      # A job trusts only root's agent and its own user's. It has none of root's powers.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      containers:
        - name: agent
          {{- include "steptrace.container" . | nindent 10 }}
          args:
            - agent
            - --state=/var/lib/steptrace-agent/state
            - --spool-cap={{ .Values.agent.spoolCap }}
            - --socket=/run/steptrace/agent.sock
            - --all-users
            - --trust-names
            - --host=$(NODE)
            - --collector={{ include "steptrace.collectorHost" . }}:7710
            - --tls-ca=/etc/steptrace/ca.crt
            - --token-file=/etc/steptrace/agent.token
            {{- range .Values.agent.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # NVML for every GPU, with none taken from the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          readinessProbe:
            exec: {command: [test, -S, /run/steptrace/agent.sock]}
          resources: {{ toJson .Values.agent.resources }}
          volumeMounts:
            - {name: sockets, mountPath: /run/steptrace}
            - {name: state, mountPath: /var/lib/steptrace-agent}
            - {name: credentials, mountPath: /etc/steptrace, readOnly: true}
      volumes:
        - name: sockets
          hostPath: {path: /run/steptrace, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ quote .Values.agent.statePath }}, type: DirectoryOrCreate}
        - name: credentials
          projected:
            # 0400
            defaultMode: 256
            sources:
              - secret:
                  name: {{ .Values.tlsSecret }}
                  items: [{key: ca.crt, path: ca.crt}]
              - secret:
                  name: {{ .Values.tokenSecret }}
                  items: [{key: agent.token, path: agent.token}]
