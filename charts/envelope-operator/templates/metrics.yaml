apiVersion: v1
kind: Service
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  # Headless, so that its name stands for every replica.
  clusterIP: None
  selector: {{- include "envelope.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- $labels := merge (dict) .Values.metrics.labels (include "envelope.labels" . | fromYaml) }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "envelope.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.metrics.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "alert-rules.yaml" | nindent 2 }}
{{- end }}
