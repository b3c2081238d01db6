image:
  # Build deploy/Dockerfile, and push it to a registry of yours.
  repository: promptlathe
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with database-url, amqp-url, redis-url, admin-token, worker-token and master-key.
# Workers and gateways get neither the database's URL nor the admin's token.
existingSecret: promptlathe

tls:
  # Of the coordinators' and gateways' ports. Turn it off only where a service mesh encrypts: that
  # also lets PostgreSQL, RabbitMQ and Redis be reached in plain text.
  enabled: true
  # A kubernetes.io/tls Secret, for RELEASE-coordinator.NAMESPACE.svc and RELEASE-gateway.NAMESPACE.svc.
  existingSecret: promptlathe-tls

# Authorities to trust for the coordinator and the three services. If several signed them, name a
# bundle of all; if only public ones did, set existingSecret to "".
ca:
  existingSecret: promptlathe-tls
  key: ca.crt

bindAddress: 0.0.0.0 # "[::]" for IPv6
leaseSeconds: 15
logLevel: lathe=info
# An OpenTelemetry collector's gRPC address, like http://collector.monitoring:4317.
otlpEndpoint: ""

coordinator:
  replicas: 2
  grpcPort: 7600
  httpPort: 7601
  serviceType: ClusterIP
  # Completed and cancelled runs are deleted after this long; 0 keeps them.
  retentionDays: 0
  # What jobs may use beside registered models.
  allow:
    endpoints: []
    keys: [] # each VARIABLE=URL
    proxies: []
    commands: false
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  env: []
  envFrom: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2
  httpPort: 7601
  # The coordinators' URL, if their certificate is for another name than their Service's. Gateways use it too.
  server: ""
  # A call that takes longer than this after SIGTERM is paid for again. The grace period follows it.
  drainSeconds: 120
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  env: []
  envFrom: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

gateway:
  replicas: 2
  httpPort: 7601
  # After SIGTERM it serves on for this long, while the Service stops sending it requests.
  noticeSeconds: 10
  # It then has this long for its requests and its log. Keep it above the routes' deadlines.
  drainSeconds: 60
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1Gi }
  env: []
  envFrom: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

networkPolicy:
  enabled: true
  # Who may reach the gRPC port beside workers and gateways. Each is a NetworkPolicyPeer.
  clients:
    - podSelector: {}
  # Who may reach the gateways.
  callers:
    - podSelector: {}
  # Who may reach the HTTP ports: Prometheus, and any proxy before the pages.
  http:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  # A role with rules here can reach only those, DNS and the coordinators.
  egress:
    coordinator: []
    worker: []
    gateway: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/operating.md can be read.
  runbookUrl: docs/operating.md
  maxHourlyCost: 100

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

# Scales workers on lathe_backlog, which counts running tasks too, in place of worker.replicas.
keda:
  enabled: false
  prometheusUrl: ""
  minReplicas: 1
  maxReplicas: 10
  tasksPerWorker: 64
