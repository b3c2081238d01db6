apiVersion: 1
providers:
  - { name: Promptlathe, type: file, options: { path: /etc/grafana/dashboards } }
