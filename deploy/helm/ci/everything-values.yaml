# Turns on all that is off by default, for the chart's tests.
otlpEndpoint: http://collector.monitoring:4317
coordinator:
  serviceType: LoadBalancer
  podAnnotations: { example.com/team: platform }
worker:
  env: [{ name: LATHE_TASK_KINDS, value: experiment }]
  envFrom: [{ secretRef: { name: provider-keys } }]
  nodeSelector: { pool: batch }
  tolerations: [{ key: batch, operator: Exists }]
networkPolicy:
  egress:
    coordinator: [{ ports: [{ port: 5432 }, { port: 5671 }] }]
    worker: [{ ports: [{ port: 443 }, { port: 5671 }, { port: 6379 }] }]
serviceMonitor: { enabled: true, labels: { release: prometheus } }
prometheusRule: { enabled: true, runbookUrl: "https://example.com/runbook", maxHourlyCost: 7.5 }
dashboard: { enabled: true }
keda: { enabled: true, prometheusUrl: "http://prometheus.monitoring:9090" }
