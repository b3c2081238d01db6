{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $role := list "coordinator" "worker" "gateway" }}
{{- $egress := get $policy.egress $role }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lathe.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lathe.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress{{ if $egress }}, Egress{{ end }}]
  ingress:
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with concat $policy.http (ternary $policy.callers list (eq $role "gateway")) }}
    - ports: [{ port: http }]
      from: {{ toJson . }}
    {{- end }}
    {{- if eq $role "coordinator" }}
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels:
              {{- include "lathe.selector" (list $ "worker") | nindent 14 }}
        - podSelector:
            matchLabels:
              {{- include "lathe.selector" (list $ "gateway") | nindent 14 }}
        {{- range $policy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
  {{- with $egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: {{ $.Values.coordinator.grpcPort }} }]
      to:
        - podSelector:
            matchLabels:
              {{- include "lathe.selector" (list $ "coordinator") | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
