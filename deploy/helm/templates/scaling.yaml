{{- if .Values.keda.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "lathe.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "lathe.name" (list . "worker") }}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "KEDA needs keda.prometheusUrl" .Values.keda.prometheusUrl | quote }}
        # Every coordinator reports the whole backlog.
        query: sum(max by (kind) (lathe_backlog{namespace="{{ .Release.Namespace }}"}))
        threshold: {{ int .Values.keda.tasksPerWorker | quote }}
        # No data is no reason to scale down.
        ignoreNullValues: "false"
{{- end }}
