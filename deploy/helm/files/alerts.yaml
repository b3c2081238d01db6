# The chart narrows the namespace to its own, and sets the runbook's address and the limit on spend.
groups:
  - name: promptlathe
    rules:
      - alert: LatheNoCoordinator
        expr: |
          sum by (namespace) (lathe_ready{namespace=~".*",role="coordinator"}) == 0
          or absent(lathe_ready{namespace=~".*"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No coordinator is ready, so no run advances.
          runbook_url: docs/operating.md#lathenocoordinator
      - alert: LatheNotReady
        expr: lathe_role{namespace=~".*"} > lathe_ready
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.role }} at {{ $labels.instance }} is not ready.
          runbook_url: docs/operating.md#lathenotready
      - alert: LatheOutboxStuck
        expr: max by (namespace) (max_over_time(lathe_outbox_lag_seconds{namespace=~".*"}[2m])) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Tasks are not reaching the queue.
          runbook_url: docs/operating.md#latheoutboxstuck
      - alert: LatheTasksWaiting
        expr: max by (namespace, kind) (lathe_oldest_task_seconds{namespace=~".*"}) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker takes the {{ $labels.kind }} tasks.
          runbook_url: docs/operating.md#lathetaskswaiting
      - alert: LatheLeasesExpiring
        expr: sum by (namespace) (increase(lathe_lease_expiries_total{namespace=~".*"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Workers keep falling silent, and their calls are paid for again.
          runbook_url: docs/operating.md#latheleasesexpiring
      - alert: LatheDeadLetters
        expr: sum by (namespace) (increase(lathe_dead_letters_total{namespace=~".*"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Workers got messages that they cannot read.
          runbook_url: docs/operating.md#lathedeadletters
      - alert: LatheModelFailing
        expr: |
          sum by (namespace, model) (rate(lathe_call_attempts_total{namespace=~".*",outcome=~"throttled|timed_out|unavailable"}[5m]))
          / sum by (namespace, model) (rate(lathe_call_attempts_total{namespace=~".*"}[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the calls to {{ $labels.model }} fail.
          runbook_url: docs/operating.md#lathemodelfailing
      - alert: LatheModelBlocked
        expr: |
          # A model's very first call may be the one, and then there is no increase to see.
          sum by (namespace, model) (
            (lathe_call_attempts_total{namespace=~".*",outcome="blocked"} unless lathe_call_attempts_total offset 15m)
            or increase(lathe_call_attempts_total{namespace=~".*",outcome="blocked"}[15m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: The provider of {{ $labels.model }} refuses its key, name or balance.
          runbook_url: docs/operating.md#lathemodelblocked
      - alert: LatheSpendHigh
        expr: sum by (namespace) (increase(lathe_cost_usd_total{namespace=~".*"}[1h])) > 100
        labels: { severity: warning }
        annotations:
          summary: More was spent in the last hour than is usual.
          runbook_url: docs/operating.md#lathespendhigh
      - alert: LatheRpcsFailing
        expr: |
          sum by (namespace) (rate(lathe_rpcs_total{namespace=~".*",outcome="failed"}[5m]))
          / sum by (namespace) (rate(lathe_rpcs_total{namespace=~".*"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of RPCs fail on the server.
          runbook_url: docs/operating.md#latherpcsfailing
      - alert: LatheRoutesFailing
        expr: |
          sum by (namespace) (rate(lathe_route_requests_total{namespace=~".*",lane="production",outcome=~"rate_limited|unavailable|provider_error|deadline"}[5m]))
          > 0.05 * sum by (namespace) (rate(lathe_route_requests_total{namespace=~".*",lane="production"}[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over a twentieth of the requests to routes fail.
          runbook_url: docs/operating.md#latheroutesfailing
      - alert: LatheRoutesStale
        expr: lathe_role{namespace=~".*",role="gateway"} > ignoring (role) lathe_routes_current
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The gateway at {{ $labels.instance }} hears of no changes.
          runbook_url: docs/operating.md#latheroutesstale
      - alert: LatheRouteLogDropping
        expr: sum by (namespace) (increase(lathe_route_log_dropped_total{namespace=~".*"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Gateways are dropping the records of requests.
          runbook_url: docs/operating.md#latheroutelogdropping
