image:
  repository: "" # where you pushed the image built from deploy/Dockerfile
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

# The provider's base URL or a preset. For several upstreams, use settings.upstreams.
upstream: ""

# Each of these three names a Secret of yours, and a key in it.
upstreamKey: {secret: "", key: api-key} # without one, callers send their own provider keys
adminKey: {secret: "", key: admin-key} # without one, the chart makes it
databaseUrl: {secret: "", key: uri} # PostgreSQL. Without one, SQLite on the volume

# The settings file, as YAML. It goes into a ConfigMap, so keys belong in `env`.
settings: {}
env: []
envFrom: []
volumes: []
volumeMounts: []

replicas: 1 # more need databaseUrl
workers: 1 # processes in a pod; each can use one core
drainSeconds: 600 # how long a stopping pod lets its streams run

# Holds the ledger's spool, and SQLite. Without it, rows that PostgreSQL has not taken yet go with their pod.
persistence:
  enabled: true
  size: 5Gi
  storageClass: ""

resources:
  requests: {cpu: 500m, memory: 384Mi}
  limits: {memory: 1Gi} # no CPU limit: throttling would stall every stream at once

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

autoscaling:
  enabled: false # needs databaseUrl
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70

service:
  type: ClusterIP
  port: 8484
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Streams must not be buffered, a model may think for minutes, and histories are large.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "1800"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "1800"
    nginx.ingress.kubernetes.io/proxy-body-size: 64m

networkPolicy:
  enabled: true
  clients: [] # peers that may reach the API, which needs a key. Empty: any
  scrapers: # peers that may reach the metrics port, which needs none. Empty: none
    - podSelector: {}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress: [] # rules for the upstreams and the database; DNS is added. Empty: no limit

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor: {enabled: false, interval: 30s, labels: {}}
alerts: {enabled: false, labels: {}}
# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
