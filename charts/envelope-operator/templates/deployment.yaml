apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "envelope.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "envelope.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "envelope.name" . }}
      {{- include "envelope.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "envelope.selectorLabels" . | nindent 14 }}
      containers:
        - name: operator
          {{- include "envelope.image" . | nindent 10 }}
          command: [envelope-operator, run]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- $engine := printf "%s:%s" .Values.engineImage.repository (.Values.engineImage.tag | default .Chart.AppVersion) }}
            {{- range $name, $value := dict
              "LEASE" (include "envelope.name" .)
              "HEALTH_URL" "http://0.0.0.0:8080/healthz"
              "METRICS_ADDRESS" "0.0.0.0:9090"
              "LOG_LEVEL" .Values.logLevel
              "ENGINE_IMAGE" $engine
              "DRIVER_SERVICE_ACCOUNT" .Values.driver.serviceAccount
              "ALLOWED_ACCOUNTS" (join "," .Values.driver.allowedServiceAccounts)
              "NAMESPACES" (ternary "" (join "," .Values.pipelineNamespaces) .Values.clusterWide)
              "MAX_RUNS" (int .Values.maxConcurrentRuns)
              "RUN_DEFAULTS" (.Values.runs | default dict | toJson | replace "$(" "$$(")
              "NAMESPACE_ROLE" (ternary (print (include "envelope.name" .) "-runs") "" .Values.clusterWide)
              "OWN_ACCOUNT" (include "envelope.name" .)
              "ADMISSION" (include "envelope.webhook" .)
              "ADMISSION_ADDRESS" "0.0.0.0:9443"
              "SMTP_FROM" .Values.smtp.from
              "SMTP_ALLOWED_DOMAINS" (join "," .Values.smtp.allowedDomains) }}
            {{- if $value }}
            - {name: ENVELOPE_{{ $name }}, value: {{ $value | quote }}}
            {{- end }}
            {{- end }}
            {{- with .Values.smtp.secretName }}
            - name: ENVELOPE_SMTP_URL
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: url}}
            {{- end }}
          {{- if or .Values.webhooks.secretName .Values.smtp.oauthSecretName }}
          envFrom:
            {{- range $prefix, $secret := dict "WEBHOOK" .Values.webhooks.secretName "SMTP_OAUTH" .Values.smtp.oauthSecretName }}
            {{- if $secret }}
            - {prefix: ENVELOPE_{{ $prefix }}_, secretRef: {name: {{ $secret | quote }}}}
            {{- end }}
            {{- end }}
          {{- end }}
          ports:
            - {name: health, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
            - {name: admission, containerPort: 9443}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # The Kubernetes client writes its certificates there.
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 16Mi}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "envelope.selectorLabels" . | nindent 6 }}
{{- end }}
