apiVersion: v1
kind: Service
metadata:
  {{- include "lathe.metadata" (list . "coordinator") | nindent 2 }}
spec:
  type: {{ .Values.coordinator.serviceType }}
  selector:
    {{- include "lathe.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - { name: grpc, port: {{ .Values.coordinator.grpcPort }}, targetPort: grpc }
{{- range $role := list "coordinator" "worker" }}
{{- $scheme := ternary "https" "http" (and $.Values.tls.enabled (eq $role "coordinator")) }}
---
# Apart from the gRPC port, so that a load balancer exposes no metrics.
apiVersion: v1
kind: Service
metadata:
  {{- include "lathe.metadata" (list $ (ternary "worker" "http" (eq $role "worker"))) | nindent 2 }}
spec:
  selector:
    {{- include "lathe.selector" (list $ $role) | nindent 4 }}
  ports:
    - { name: {{ $scheme }}, port: {{ (get $.Values $role).httpPort }}, targetPort: http }
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lathe.metadata" (list . "gateway") | nindent 2 }}
spec:
  selector:
    {{- include "lathe.selector" (list . "gateway") | nindent 4 }}
  ports:
    - { name: {{ ternary "https" "http" .Values.tls.enabled }}, port: {{ .Values.gateway.httpPort }}, targetPort: http }
