{{/* Those that take a role are called with (list $ ROLE). */}}

{{- define "lathe.name" -}}
{{- printf "%s-%s" ((first .).Release.Name | trunc 51 | trimSuffix "-") (last .) -}}
{{- end }}

{{- define "lathe.selector" -}}
app.kubernetes.io/name: promptlathe
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "lathe.metadata" -}}
name: {{ include "lathe.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "lathe.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "lathe.server" -}}
{{- $scheme := ternary "https" "http" .Values.tls.enabled -}}
{{- $service := include "lathe.name" (list . "coordinator") -}}
{{- printf "%s://%s.%s.svc:%d" $scheme $service .Release.Namespace (int .Values.coordinator.grpcPort) -}}
{{- end }}

{{/* Takes a dict of variables, and leaves out the empty ones. */}}
{{- define "lathe.variables" -}}
{{- range $name, $value := . }}
{{- if $value }}
- { name: {{ $name }}, value: {{ quote $value }} }
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ KEYS): a dict of variables, each with its key in the Secret. */}}
{{- define "lathe.secrets" -}}
{{- range $name, $key := last . }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: { name: {{ (first $).Values.existingSecret | quote }}, key: {{ $key }} }
{{- end }}
{{- end }}
