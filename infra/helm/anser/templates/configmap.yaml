{{- include "anser.checkValues" . -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "anser.metadata" . | nindent 2 }}
data:
  anser.toml: | {{- include "anser.settings" . | trim | nindent 4 }}
