{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lathe.metadata" (list . "metrics") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: promptlathe
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - { port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }} }
    {{- if .Values.tls.enabled }}
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      tlsConfig:
        serverName: {{ (urlParse (.Values.worker.server | default (include "lathe.server" .))).hostname }}
        {{- with .Values.ca.existingSecret }}
        ca:
          secret: { name: {{ quote . }}, key: {{ quote $.Values.ca.key }} }
        {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lathe.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml"
    | replace "namespace=~\".*\"" (printf "namespace=%q" .Release.Namespace)
    | replace "docs/operating.md" .Values.prometheusRule.runbookUrl
    | replace "[1h])) > 100" (printf "[1h])) > %v" .Values.prometheusRule.maxHourlyCost)
    | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lathe.metadata" (list . "dashboard") | nindent 2 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  promptlathe.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
