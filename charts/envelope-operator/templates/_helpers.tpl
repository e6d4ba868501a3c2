{{- define "envelope.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}{{ end -}}
{{- end }}

{{- define "envelope.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "envelope.labels" -}}
{{ include "envelope.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "envelope.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "envelope.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with index $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* A role and its binding to the operator: (list ROOT NAME NAMESPACE RULES). With no namespace, cluster-wide. */}}
{{- define "envelope.grant" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "envelope.labels" $root | nindent 4 }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "envelope.name" $root }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- else }}
rules: {{- index $ 3 | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Those of pipelineNamespaces that exist, as JSON. All of them where Helm cannot look, as under Argo CD. */}}
{{- define "envelope.namespaces" -}}
{{- $found := list }}
{{- $canLook := lookup "v1" "Namespace" "" "kube-system" }}
{{- range .Values.pipelineNamespaces }}
{{- if eq . $.Release.Namespace }}
{{- fail "pipelineNamespaces may not hold the operator's own namespace, where a driver could read the SMTP Secret; install with --namespace envelope-system" }}
{{- end }}
{{- if or (not $canLook) (eq (dig "status" "phase" "" (lookup "v1" "Namespace" "" .)) "Active") }}
{{- $found = append $found . }}
{{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* Empty if the webhook is off. With --reuse-values, an upgrade may have no value for it. */}}
{{- define "envelope.webhook" -}}
{{- if dig "enabled" true (.Values.admission | default dict) }}{{ include "envelope.name" . }}{{ end -}}
{{- end }}
