# Turns on every part of the chart, for infra/scripts/check-chart and the tests.
settings:
  s3_url: s3://anser
  workspace_domain: workspaces.example.net
  invoice_issuer: "Example & \"Sons\"\n1 High Street"
  http_threads: 4
  min_gpu_share: 0.25
  require_landlock: false
  kubernetes_direct: true
secretSettings:
  database_url: {name: services, key: database_url}
  redis_url: {name: services, key: redis_url}
masterKey: {existingSecret: own-key}
persistence: {storageClass: fast}
service: {type: LoadBalancer, httpPort: 443, annotations: {a: b}}
tls: {secretName: gateways}
ingress: {enabled: true, className: traefik, host: ml.example.com, tlsSecretName: public, annotations: {a: b}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
serviceAccount: {annotations: {a: b}}
disruptionBudget: {maxUnavailable: 25%}
antiAffinity: required
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: high
podAnnotations: {a: b}
podLabels: {a: b}
extraEnv: [{name: SSL_CERT_FILE, value: /etc/authority/ca.crt}]
extraVolumes: [{name: authority, configMap: {name: authority}}]
extraVolumeMounts: [{name: authority, mountPath: /etc/authority}]
