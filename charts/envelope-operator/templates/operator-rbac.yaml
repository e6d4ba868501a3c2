apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "envelope.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "envelope.name" . }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
rules:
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
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To notice the Spark operator's CRD when it is installed later.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "envelope.name" . }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "envelope.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "envelope.name" . }}
    namespace: {{ .Release.Namespace }}
