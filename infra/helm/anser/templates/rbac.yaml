apiVersion: v1
kind: ServiceAccount
metadata: {{- include "anser.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
---
# Each verb is one that the driver or `anser doctor` calls. Tenants' namespaces come and go, so the role is cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "anser.clusterName" . }}
  labels: {{- include "anser.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # A server-side apply is a patch, and a create if the object is new.
  - {apiGroups: [""], resources: [namespaces], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [serviceaccounts, resourcequotas], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, secrets], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "anser.clusterName" . }}
  labels: {{- include "anser.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "anser.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "anser.name" . }}, namespace: {{ .Release.Namespace | quote }}}
