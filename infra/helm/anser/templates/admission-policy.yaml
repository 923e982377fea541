{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "anser.clusterName" . }}
  labels: {{- include "anser.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", batch, networking.k8s.io, kueue.x-k8s.io]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE, DELETE, CONNECT]
  matchConditions:
    - name: gateway
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "anser.name" . }}"
  variables:
    - name: isNamespace
      expression: request.resource.resource == "namespaces"
  validations:
    # Not all of anser-*, which might take in the gateways' own.
    - expression: >-
        (variables.isNamespace ? request.name : request.namespace)
        .matches("^anser-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|doctor-.+)$")
      message: Anser may act only in its tenants' namespaces
      reason: Forbidden
    # Or it could start a privileged pod in one.
    - expression: >-
        !variables.isNamespace || request.operation == "DELETE" ||
        object.metadata.?labels[?"pod-security.kubernetes.io/enforce"].orValue("") == "restricted"
      message: Anser's namespaces must enforce restricted Pod Security
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "anser.clusterName" . }}
  labels: {{- include "anser.labels" . | nindent 4 }}
spec:
  policyName: {{ include "anser.clusterName" . }}
  validationActions: [Deny]
{{- end }}
