{{- define "envelope.ownKindRules" }}
# It patches one annotation, and never a spec.
- apiGroups: [envelope.dev]
  resources: [envelopepipelines, dqtargets, enveloperuns]
  verbs: [get, list, watch, patch]
- apiGroups: [envelope.dev]
  resources: [envelopepipelines/status, dqtargets/status, enveloperuns/status]
  verbs: [patch]
- apiGroups: [envelope.dev]
  resources: [enveloperuns]
  verbs: [delete]
{{- end }}

{{- define "envelope.runRules" }}
# For the alerting targets inside a DataQuality file.
- apiGroups: [envelope.dev]
  resources: [dqtargets]
  verbs: [create, delete]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch, create, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list]
# Each attempt gets an account and a role.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [create, delete]
# It only reads pods. A driver with executors needs the rest, and Kubernetes lets it grant only rights that it has.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete, deletecollection]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, create]
{{- end }}

{{- define "envelope.clusterRules" }}
{{- $name := include "envelope.name" . }}
# To notice when its own kinds are installed.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
{{- if include "envelope.webhook" . }}
# Each replica adds its certificate.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ $name }}]
  verbs: [get, update]
{{- end }}
{{- if .Values.clusterWide }}
{{- include "envelope.ownKindRules" . }}
# To take the role for runs where there are pipelines. The admission policy below keeps it out of the system's namespaces.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [{{ $name }}-runs]
  verbs: [get, bind]
{{- else }}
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
{{- include "envelope.grant" (list . (print $name "-discovery") "" (include "envelope.clusterRules" .)) }}
{{- if .Values.clusterWide }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-runs
  labels: {{- include "envelope.labels" . | nindent 4 }}
rules: {{- include "envelope.runRules" . | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - expression: "!request.namespace.startsWith('kube-') && request.namespace != '{{ .Release.Namespace }}'"
      message: the operator may take no rights in this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- else }}
{{- if not .Values.pipelineNamespaces }}
{{- fail "with clusterWide: false, pipelineNamespaces must list a namespace" }}
{{- end }}
{{- range $namespace := include "envelope.namespaces" . | fromJsonArray }}
{{- include "envelope.grant" (list $ $name $namespace (print (include "envelope.ownKindRules" $) (include "envelope.runRules" $))) }}
{{- end }}
{{- end }}
