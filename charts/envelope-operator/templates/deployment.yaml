apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two operators at once could both send an alert. Runs carry on while there is none.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "envelope.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "envelope.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "envelope.name" . }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [envelope-operator, run]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: ENVELOPE_HEALTH_URL
              value: http://0.0.0.0:8080/healthz
            - name: ENVELOPE_ENGINE_IMAGE
              value: "{{ .Values.engineImage.repository }}:{{ .Values.engineImage.tag | default .Chart.AppVersion }}"
            - name: ENVELOPE_DRIVER_SERVICE_ACCOUNT
              value: {{ .Values.driver.serviceAccount | quote }}
            {{- with .Values.smtp.secretName }}
            - name: ENVELOPE_SMTP_URL
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: url}}
            - name: ENVELOPE_SMTP_FROM
              value: {{ $.Values.smtp.from | quote }}
            {{- end }}
            - name: ENVELOPE_SMTP_ALLOWED_DOMAINS
              value: {{ join "," .Values.smtp.allowedDomains | quote }}
          {{- with .Values.webhooks.secretName }}
          envFrom:
            - {prefix: ENVELOPE_WEBHOOK_, secretRef: {name: {{ . | quote }}}}
          {{- end }}
          ports:
            - {name: health, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
