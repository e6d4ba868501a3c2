{{- if .Values.rbac.aggregate }}
{{- $reading := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $reading "edit" (concat $reading (list "create" "update" "patch" "delete" "deletecollection")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "envelope.name" $ }}-{{ $role }}
  labels:
    {{- include "envelope.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [envelope.dev]
    resources: [envelopepipelines, dqtargets, enveloperuns]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
