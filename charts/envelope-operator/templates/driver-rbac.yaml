{{- $name := .Values.driver.serviceAccount }}
{{- range $namespace := include "envelope.namespaces" . | fromJsonArray }}
{{- /* The operator makes the account where the chart has not. */}}
{{- $maker := dig "metadata" "labels" "app.kubernetes.io/managed-by" "" (lookup "v1" "ServiceAccount" $namespace $name) }}
{{- if ne $maker "envelope-operator" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
  {{- with ($.Values.runs).accountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{- /* A driver that version 0.1.0 started has only that version's role. It stays until an upgrade finds none. */}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "Role" $namespace $name }}
{{- $isNeeded := false }}
{{- if $role }}
{{- range (lookup "envelope.dev/v1alpha1" "EnvelopePipeline" $namespace "").items }}
{{- range append (dig "status" "earlierRuns" list .) (dig "status" "run" dict .) }}
{{- if and (has .phase (list "Pending" "Running" "Stopping")) (not .account) (ne .launcher "job") }}
{{- $isNeeded = true }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $isNeeded }}
{{- range $kind := list "Role" "RoleBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "envelope.labels" $ | nindent 4 }}
{{- if eq $kind "Role" }}
rules: {{ toJson $role.rules }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
