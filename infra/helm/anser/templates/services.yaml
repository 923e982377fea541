apiVersion: v1
kind: Service
metadata: {{- include "anser.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "anser.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.httpPort }}, targetPort: http, appProtocol: {{ include "anser.scheme" . }}}
    - name: grpc
      port: {{ .Values.service.grpcPort }}
      targetPort: grpc
      appProtocol: {{ .Values.tls.secretName | empty | ternary "kubernetes.io/h2c" "https" }}
---
# It names the pods. Metrics need no key, so only this Service has them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "anser.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "anser.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "anser.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
