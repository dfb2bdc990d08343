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
  inputTopic: ""  # edges if empty, unless there are settings.inputs
  outputPrefix: ""  # the release's name if empty
  securityProtocol: PLAINTEXT  # or SSL, SASL_PLAINTEXT, SASL_SSL
  sasl:
    mechanism: SCRAM-SHA-512  # or SCRAM-SHA-256, PLAIN, OAUTHBEARER, AWS_MSK_IAM
    secret: ""  # a user and a password, or an OAuth client's id and secret
    username: ""  # if empty, the Secret holds it under usernameKey
    usernameKey: username
    passwordKey: password
  oauth:
    tokenUrl: ""
    scope: ""
    audience: ""
    ca:  # of the token endpoint
      secret: ""
      key: ca.crt
    serviceAccountToken:  # with an audience, the pod's own token takes the place of an endpoint's
      audience: ""
      expirationSeconds: 3600
    extensions: {}
  awsRegion: ""  # of an MSK cluster; AWS_DEFAULT_REGION if empty
  ca:  # the system's authorities are trusted if no Secret is named
    secret: ""
    key: ca.crt
  clientCertificate:
    secret: ""
    certKey: tls.crt
    keyKey: tls.key
  options: {}  # passed on to kafka-python

# For inputs in Avro. Only the writer gets these.
schemaRegistry:
  url: ""
  secret: ""
  username: ""  # if empty, the Secret holds it under usernameKey
  usernameKey: username
  passwordKey: password
  ca:
    secret: ""
    key: ca.crt
  clientCertificate:
    secret: ""
    certKey: tls.crt
    keyKey: tls.key

# The writer's settings, named as in docs/settings.md. For example:
#   dim: 128
#   window: 30d
#   fields: {source: follower, target: followed}
#   types: user,item
#   inputs: [{topic: views}, {topic: purchases, weight: 5}]
#   cluster: tcp://dask-scheduler:8786
settings: {}

# The bearer token of the data routes.
auth:
  enabled: true
  secret: ""  # if empty, the chart makes a token and keeps it across upgrades
  key: token

# The identity for an IAM role or a projected token. With neither create nor a name, it is the namespace's default.
serviceAccount:
  create: false
  name: ""  # of a new one, the release's name if empty
  annotations: {}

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
