{{- $selector := include "steptrace.selector" (list . "collector") }}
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
  replicas: 1
  serviceName: {{ .Release.Name }}-collector
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- include "steptrace.pod" (list . .Values.collector) | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      terminationGracePeriodSeconds: 60
      containers:
        - name: collector
          {{- include "steptrace.container" . | nindent 10 }}
          args:
            - collector
            - --data=/var/lib/steptrace/store
            - --max-disk={{ required "choose collector.maxDisk, such as 400GB" .Values.collector.maxDisk }}
            - "--listen=:7710"
            - "--http=:7711"
            - --tls-cert=/etc/steptrace/tls.crt
            - --tls-key=/etc/steptrace/tls.key
            - --access=/etc/steptrace/access
            {{- range .Values.collector.args }}
            - {{ quote . }}
            {{- end }}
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
      volumes:
        - name: credentials
          projected:
            # 0440. It refuses secrets that every user can read.
            defaultMode: 288
            sources:
              - secret:
                  name: {{ .Values.tlsSecret }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              - secret:
                  name: {{ .Values.tokenSecret }}
                  items: [{key: access, path: access}]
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
            storage: {{ required "choose collector.volumeSize, such as 500Gi" .Values.collector.volumeSize | quote }}
