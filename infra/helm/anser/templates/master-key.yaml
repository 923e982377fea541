{{- if not .Values.masterKey.existingSecret }}
{{- $name := include "anser.masterKeySecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "anser.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
# Rendered without the cluster, this has a new key. The cluster then refuses it, and the old one is not lost.
immutable: true
data:
  master.key: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "master.key" (randBytes 32) | quote }}
{{- end }}
