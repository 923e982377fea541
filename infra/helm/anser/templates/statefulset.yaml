apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "anser.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "anser.name" . }}-pods
  # A gateway that cannot start must not hold back the others. Updates still go one at a time.
  podManagementPolicy: Parallel
  # A journal may hold usage that is not billed yet.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "anser.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "anser.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ include "anser.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "anser.name" . }}
      # A Service named anser would become variables such as ANSER_PORT.
      enableServiceLinks: false
      # shutdown_delay, 30 s to drain, and time to settle the journal.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ include "anser.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # Variables and not flags, so that `kubectl exec ... anser doctor` has the same settings.
          env:
            - {name: ANSER_CONFIG, value: /etc/anser/settings/anser.toml}
            - {name: ANSER_MASTER_KEY_FILE, value: /etc/anser/master-key/master.key}
            # Below the volume's top, which is open to its group and may hold lost+found.
            - {name: ANSER_DATA_DIR, value: /var/lib/anser/data}
            - {name: ANSER_LISTEN, value: "0.0.0.0:8080"}
            - {name: ANSER_GRPC_LISTEN, value: "0.0.0.0:8081"}
            - {name: ANSER_METRICS_LISTEN, value: "0.0.0.0:9464"}
            {{- if include "anser.hasPeers" . }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: ANSER_PEER_LISTEN, value: "$(POD_IP):8082"}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: ANSER_TLS_CERT, value: /etc/anser/tls/tls.crt}
            - {name: ANSER_TLS_KEY, value: /etc/anser/tls/tls.key}
            {{- end }}
            {{- range $setting, $source := .Values.secretSettings }}
            - {name: ANSER_{{ upper $setting }}, valueFrom: {secretKeyRef: {{ toJson $source }}}}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
            - {name: peer, containerPort: 8082}
            - {name: metrics, containerPort: 9464}
          {{- $scheme := include "anser.scheme" . | upper }}
          # An upgrade of the database may take minutes.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/anser}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/anser/settings, readOnly: true}
            - {name: master-key, mountPath: /etc/anser/master-key, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/anser/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: settings, configMap: {name: {{ include "anser.name" . }}}}
        - {name: master-key, secret: {secretName: {{ include "anser.masterKeySecret" . | quote }}, defaultMode: 0440}}
        {{- with .Values.tls.secretName }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      affinity:
        {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "anser.selector" . | fromYaml)) }}
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else if eq .Values.antiAffinity "required" }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $apart }}}]
        {{- end }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
