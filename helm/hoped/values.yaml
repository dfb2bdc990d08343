# docs/kubernetes.md describes these values.

fullnameOverride: ""

# No image is published. Build the Dockerfile and push it to your own registry.
image:
  repository: hoped
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

kafka:
  brokers: kafka:9092  # HOST:PORT, or a list of them
  inputTopic: edges
  outputPrefix: ""  # the release's name if empty
  securityProtocol: PLAINTEXT  # or SSL, SASL_PLAINTEXT, SASL_SSL
  sasl:
    mechanism: SCRAM-SHA-512  # or SCRAM-SHA-256, PLAIN
    secret: ""
    username: ""  # if empty, the Secret holds it under usernameKey
    usernameKey: username
    passwordKey: password
  ca:  # the system's authorities are trusted if no Secret is named
    secret: ""
    key: ca.crt
  clientCertificate:
    secret: ""
    certKey: tls.crt
    keyKey: tls.key
  options: {}  # passed on to kafka-python

# The writer's settings, named as in docs/settings.md. For example:
#   dim: 128
#   window: 30d
#   fields: {source: follower, target: followed}
#   cluster: tcp://dask-scheduler:8786
settings: {}

# The bearer token of the data routes.
auth:
  enabled: true
  secret: ""  # if empty, the chart makes a token and keeps it across upgrades
  key: token

persistence:
  size: 10Gi  # room for three checkpoints; an upgrade cannot change it
  storageClass: ""
  existingClaim: ""

# Thread counts follow the CPU limit, and the memory guard follows the memory limit.
writer:
  resources:
    requests: {cpu: 1, memory: 4Gi}
    limits: {cpu: 2, memory: 4Gi}
  startupSeconds: 600  # how long /healthz may take to pass for the first time
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Read replicas serve the query API from the output topics. They take every key that the writer takes.
replicas:
  count: 0
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {cpu: 2, memory: 2Gi}
  startupSeconds: 600

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# Set these to null where the platform assigns the ids, as OpenShift does.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  disabledAlerts: []

dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  from:  # who may connect; add Prometheus if it runs in another namespace
    - podSelector: {}
