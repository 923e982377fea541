{{/* Short enough for the label that a StatefulSet gives each revision. */}}
{{- define "anser.name" -}}
{{ contains "anser" .Release.Name | ternary .Release.Name (print .Release.Name "-anser") | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* For objects that are in no namespace. */}}
{{- define "anser.clusterName" -}}
{{ include "anser.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "anser.selector" -}}
app.kubernetes.io/name: anser
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "anser.labels" -}}
{{ include "anser.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "anser.metadata" -}}
name: {{ include "anser.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "anser.labels" . | nindent 2 }}
{{- end }}

{{- define "anser.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "anser.masterKeySecret" -}}
{{ .Values.masterKey.existingSecret | default (print (include "anser.name" .) "-master-key") }}
{{- end }}

{{- define "anser.scheme" -}}
{{ .Values.tls.secretName | empty | ternary "http" "https" }}
{{- end }}

{{- define "anser.url" -}}
{{- if .Values.settings.public_url -}}
{{ .Values.settings.public_url }}
{{- else if .Values.ingress.enabled -}}
{{ .Values.ingress.tlsSecretName | empty | ternary "http" "https" }}://{{ .Values.ingress.host }}
{{- else -}}
{{ include "anser.scheme" . }}://{{ include "anser.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.httpPort }}
{{- end }}
{{- end }}

{{/* Not empty if the gateways work together, which redis_url decides. */}}
{{- define "anser.hasPeers" -}}
{{ if or .Values.settings.redis_url .Values.secretSettings.redis_url }}true{{ end }}
{{- end }}

{{- define "anser.checkValues" -}}
{{- $given := concat (keys .Values.settings) (keys .Values.secretSettings) }}
{{- range list "config" "data_dir" "listen" "grpc_listen" "metrics_listen" "peer_listen" "master_key_file" "tls_cert" "tls_key" }}
{{- if has . $given }}{{ fail (printf "the chart sets %s itself" .) }}{{ end }}
{{- end }}
{{- if or (gt (int .Values.replicas) 1) (include "anser.hasPeers" .) }}
{{- range list "database_url" "redis_url" "s3_url" }}
{{- if not (or (get $.Values.settings .) (get $.Values.secretSettings .)) }}
{{- fail (printf "many gateways need %s in secretSettings or settings; replicas=1 needs no other service" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* JSON's strings, numbers and booleans are TOML's too. */}}
{{- define "anser.settings" -}}
{{- $defaults := dict "driver" "kubernetes" "kubernetes_image" (include "anser.image" .) "public_url" (include "anser.url" .) }}
{{- $defaults = merge $defaults (dict "shutdown_delay" "5s" "log_format" "json") }}
{{- range $key, $value := mergeOverwrite $defaults .Values.settings }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
