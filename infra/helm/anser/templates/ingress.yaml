{{- if .Values.ingress.enabled }}
{{- $hosts := list (required "an ingress needs ingress.host" .Values.ingress.host) }}
{{- with .Values.settings.workspace_domain }}{{ $hosts = append $hosts (print "*." .) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "anser.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ include "anser.name" $ }}, port: {name: http}}}}
    {{- end }}
{{- end }}
