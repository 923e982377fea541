# More than one gateway needs database_url, redis_url and s3_url.
replicas: 2

# Also the image of tenants' keepers and model workers. Their pods have no pull secret, so nodes must need none for it.
image:
  repository: localhost/anser
  # The chart's version, if empty.
  tag: ""
  pullPolicy: IfNotPresent

# Any of the server's settings, by its key. `anser serve --help` lists them.
settings: {}
#  s3_url: s3://anser
#  s3_endpoint: http://s3.storage:8333
#  currency: EUR

# Settings that are read from Secrets in the release's namespace.
secretSettings: {}
#  database_url: {name: anser-services, key: database_url}
#  redis_url: {name: anser-services, key: redis_url}
#  s3_access_key: {name: anser-services, key: s3_access_key}
#  s3_secret_key: {name: anser-services, key: s3_secret_key}

masterKey:
  # A Secret whose `master.key` has 32 random bytes. If empty, the chart makes one and never deletes it.
  # Name your own if the chart is rendered without the cluster, as by `helm template`.
  existingSecret: ""

# Each gateway's data folder: its usage journal, and its copies of models. It cannot change in an upgrade.
persistence:
  size: 20Gi
  storageClass: ""

service:
  type: ClusterIP
  httpPort: 8080
  grpcPort: 8081
  annotations: {}

tls:
  # A Secret of type kubernetes.io/tls, with which the gateways serve HTTP and gRPC. A renewal needs no restart.
  secretName: ""

# For HTTP. It also takes the names below settings.workspace_domain.
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

# For the Prometheus Operator. Metrics are on port 9464 of each pod either way.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

serviceAccount:
  annotations: {}

# Confines the gateways' writes to tenants' namespaces, which RBAC cannot.
admissionPolicy:
  enabled: true

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Whether gateways must be on different nodes: preferred or required. `affinity` replaces this.
antiAffinity: preferred
affinity: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""

resources:
  requests: {cpu: 250m, memory: 512Mi}

podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
