{{- define "lathe.environment.coordinator" -}}
{{- $own := .Values.coordinator }}
{{- include "lathe.variables" (dict
  "LATHE_LISTEN" (printf "%s:%d" .Values.bindAddress (int $own.grpcPort))
  "LATHE_TLS_CERT" (and .Values.tls.enabled "/etc/lathe/tls/tls.crt")
  "LATHE_TLS_KEY" (and .Values.tls.enabled "/etc/lathe/tls/tls.key")
  "LATHE_RETENTION_DAYS" (int $own.retentionDays)
  "LATHE_ALLOW_ENDPOINTS" (join "," $own.allow.endpoints)
  "LATHE_ALLOW_KEYS" (join "," $own.allow.keys)
  "LATHE_ALLOW_PROXIES" (join "," $own.allow.proxies)
  "LATHE_ALLOW_COMMANDS" $own.allow.commands
) }}
{{- include "lathe.secrets" (list . (dict
  "LATHE_AMQP_URL" "amqp-url"
  "LATHE_DATABASE_URL" "database-url"
  "LATHE_ADMIN_TOKEN" "admin-token"
  "LATHE_WORKER_TOKEN" "worker-token"
)) }}
{{- end }}

{{- define "lathe.environment.worker" -}}
{{- include "lathe.variables" (dict
  "LATHE_SERVER" (.Values.worker.server | default (include "lathe.server" .))
  "LATHE_DRAIN_SECONDS" (int .Values.worker.drainSeconds | toString)
) }}
{{- include "lathe.secrets" (list . (dict "LATHE_AMQP_URL" "amqp-url" "LATHE_REDIS_URL" "redis-url" "LATHE_TOKEN" "worker-token")) }}
{{- end }}

{{- define "lathe.environment.gateway" -}}
{{- include "lathe.variables" (dict
  "LATHE_SERVER" (.Values.worker.server | default (include "lathe.server" .))
  "LATHE_TLS_CERT" (and .Values.tls.enabled "/etc/lathe/tls/tls.crt")
  "LATHE_TLS_KEY" (and .Values.tls.enabled "/etc/lathe/tls/tls.key")
  "LATHE_NOTICE_SECONDS" (int .Values.gateway.noticeSeconds | toString)
  "LATHE_DRAIN_SECONDS" (int .Values.gateway.drainSeconds | toString)
) }}
{{- include "lathe.secrets" (list . (dict "LATHE_REDIS_URL" "redis-url" "LATHE_TOKEN" "worker-token")) }}
{{- end }}

{{- define "lathe.environment" -}}
{{- $top := first . }}
{{- $values := $top.Values }}
{{- $own := get $values (last .) }}
{{- include "lathe.variables" (dict
  "LATHE_HTTP" (printf "%s:%d" $values.bindAddress (int $own.httpPort))
  "LATHE_LEASE_SECONDS" (int $values.leaseSeconds)
  "LATHE_LOG" $values.logLevel
  "LATHE_LOG_FORMAT" "json"
  "LATHE_CA_FILE" (and $values.ca.existingSecret "/etc/lathe/ca/ca.crt")
  "LATHE_ALLOW_PLAINTEXT" (not $values.tls.enabled)
  "OTEL_EXPORTER_OTLP_ENDPOINT" $values.otlpEndpoint
) }}
{{- include "lathe.secrets" (list $top (dict "LATHE_MASTER_KEY" "master-key")) }}
{{- include (printf "lathe.environment.%s" (last .)) $top }}
{{- with $own.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
