{{- define "envelope.pipelineRules" }}
- apiGroups: [envelope.dev]
  resources: [envelopepipelines, dqtargets]
  verbs: [get, list, watch]
- apiGroups: [envelope.dev]
  resources: [envelopepipelines/status, dqtargets/status]
  verbs: [patch]
# For the alerting targets inside a DataQuality file.
- apiGroups: [envelope.dev]
  resources: [dqtargets]
  verbs: [create, patch, delete]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch, create, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch, delete]
# To tell why a driver does not start.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list]
# A Job gets an account that may write its own report. Kubernetes lets the operator grant only rights that it has.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [create]
{{- end }}

{{- define "envelope.discoveryRules" }}
# To notice the Spark operator's CRD when it is installed later.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
{{- if not .Values.clusterWide }}
# To notice when one of the listed namespaces goes or comes back.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "envelope.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "envelope.name" . }}]
  verbs: [get, update]
{{- end }}

{{- $name := include "envelope.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
{{- include "envelope.grant" (list . (print $name "-lease") .Release.Namespace (include "envelope.leaseRules" .)) }}
{{- include "envelope.grant" (list . (print $name "-discovery") "" (include "envelope.discoveryRules" .)) }}
{{- if not (or .Values.clusterWide .Values.pipelineNamespaces) }}
{{- fail "with clusterWide: false, pipelineNamespaces must list a namespace" }}
{{- end }}
{{- range $namespace := ternary (list "") .Values.pipelineNamespaces .Values.clusterWide }}
{{- include "envelope.grant" (list $ $name $namespace (include "envelope.pipelineRules" $)) }}
{{- end }}
