{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "envelope.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "envelope.selectorLabels" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    # No selector can name the API server or a kubelet.
    - ports: [{port: 8080}, {port: 9443}]
    - ports: [{port: 9090}]
      {{- with .metricsFrom }}
      from: {{ append . (dict "podSelector" dict) | toJson }}
      {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
