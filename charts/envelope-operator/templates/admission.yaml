{{- if include "envelope.webhook" . }}
{{- $name := include "envelope.name" . }}
{{- $service := printf "%s-admission" ($name | trunc 53 | trimSuffix "-") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
spec:
  selector: {{- include "envelope.selectorLabels" . | nindent 4 }}
  ports:
    - {name: admission, port: 443, targetPort: admission}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "envelope.labels" . | nindent 4 }}
webhooks:
  - name: validate.envelope.dev
    # It has no caBundle here, so that every render is the same. The operator adds that.
    clientConfig:
      {{- with (.Values.admission).url }}
      url: {{ . | quote }}
      {{- else }}
      service: {name: {{ $service }}, namespace: {{ .Release.Namespace | quote }}, port: 443}
      {{- end }}
    rules:
      - apiGroups: [envelope.dev]
        apiVersions: [v1alpha1]
        resources: [envelopepipelines, dqtargets, enveloperuns]
        operations: [CREATE, UPDATE]
    matchConditions:
      # So that an invalid pipeline's run can still be cancelled.
      - name: the-spec-is-new
        expression: oldObject == null || object.spec != oldObject.spec
    {{- if not .Values.clusterWide }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.pipelineNamespaces }}}
    {{- end }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
