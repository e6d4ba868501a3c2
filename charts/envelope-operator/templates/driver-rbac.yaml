{{- range $namespace := .Values.pipelineNamespaces }}
{{- if eq $namespace $.Release.Namespace }}
{{- fail "pipelineNamespaces may not hold the operator's own namespace, where a driver could read the SMTP Secret; install with --namespace envelope-system" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Values.driver.serviceAccount }}
  namespace: {{ $namespace }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Values.driver.serviceAccount }}
  namespace: {{ $namespace }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
rules:
  # What Spark needs to run executors. Patching ConfigMaps also covers the run's report.
  - apiGroups: [""]
    resources: [pods, configmaps, services, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Values.driver.serviceAccount }}
  namespace: {{ $namespace }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $.Values.driver.serviceAccount }}
subjects:
  - kind: ServiceAccount
    name: {{ $.Values.driver.serviceAccount }}
    namespace: {{ $namespace }}
{{- end }}
