{{- $selector := include "steptrace.selector" (list . "collector") }}
{{- $cluster := .Values.cluster }}
{{- $maxDisk := required "choose collector.maxDisk, such as 400GB" .Values.collector.maxDisk }}
{{- $volumeSize := required "choose collector.volumeSize, such as 500Gi" .Values.collector.volumeSize }}
{{- if ge (include "steptrace.bytes" (list $maxDisk 1024) | float64) (include "steptrace.bytes" (list $volumeSize 1000) | float64) }}
{{- fail (printf "collector.maxDisk of %v must be below collector.volumeSize of %v, or the disk fills before old events are deleted" $maxDisk $volumeSize) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- $selector | nindent 4 }}
spec:
  type: {{ .Values.collector.serviceType }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: grpc, port: 7710, targetPort: grpc}
    - {name: https, port: 7711, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ include "steptrace.collectors" . }}
  serviceName: {{ .Release.Name }}-collector
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      {{- if $cluster.kafka }}
      # A change of either starts each pod again, one at a time.
      annotations: {steptrace/layout: "{{ $cluster.shards }}x{{ $cluster.replicas }}"}
      {{- end }}
    spec:
      {{- include "steptrace.pod" (list . .Values.collector) | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      terminationGracePeriodSeconds: 60
      {{- if $cluster.kafka }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- $selector | nindent 18 }}
      {{- end }}
      containers:
        - name: collector
          {{- include "steptrace.container" . | nindent 10 }}
          args:
            - collector
            - --data=/var/lib/steptrace/store
            - --max-disk={{ $maxDisk }}
            - "--listen=:7710"
            - "--http=:7711"
            - --tls-cert=/etc/steptrace/tls.crt
            - --tls-key=/etc/steptrace/tls.key
            - --access=/etc/steptrace/access
            {{- if $cluster.kafka }}
            - --kafka={{ join "," $cluster.kafka }}
            - --config=/etc/steptrace-shards/$(POD).toml
            {{- range until (include "steptrace.collectors" . | int) }}
            - --peers={{ $.Release.Name }}-collector-{{ . }}.{{ $.Release.Namespace }}.svc:7710
            {{- end }}
            - --peer-ca=/etc/steptrace/ca.crt
            - --peer-token-file=/etc/steptrace/peer.token
            {{- if $cluster.kafkaSecret }}
            - --kafka-config=/etc/steptrace-kafka/kafka.properties
            {{- end }}
            {{- end }}
            {{- range .Values.collector.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: grpc, containerPort: 7710}
            - {name: https, containerPort: 7711}
          # After a crash it first replays its log.
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          resources: {{ toJson .Values.collector.resources }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/steptrace}
            - {name: credentials, mountPath: /etc/steptrace, readOnly: true}
            {{- if $cluster.kafka }}
            - {name: shards, mountPath: /etc/steptrace-shards, readOnly: true}
            {{- if $cluster.kafkaSecret }}
            - {name: kafka, mountPath: /etc/steptrace-kafka, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- if $cluster.kafka }}
        - name: shards
          configMap: {name: {{ .Release.Name }}-shards}
        {{- with $cluster.kafkaSecret }}
        - name: kafka
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- end }}
        - name: credentials
          projected:
            # 0440. It refuses secrets that every user can read.
            defaultMode: 288
            sources:
              - secret:
                  name: {{ .Values.tlsSecret }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}{{ if $cluster.kafka }}, {key: ca.crt, path: ca.crt}{{ end }}]
              - secret:
                  name: {{ .Values.tokenSecret }}
                  items: [{key: access, path: access}{{ if $cluster.kafka }}, {key: peer.token, path: peer.token}{{ end }}]
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.collector.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $volumeSize }}
