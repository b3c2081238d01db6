# For `promtool test rules`. Each alert is seen both silent and firing. A value lasts a minute.
rule_files: [../helm/files/alerts.yaml]

tests:
  - name: one coordinator is enough, and none is not
    interval: 1m
    input_series:
      - { series: 'lathe_ready{role="coordinator",instance="a"}', values: 0x30 }
      - { series: 'lathe_ready{role="coordinator",instance="b"}', values: 1x10 0x20 }
    alert_rule_test:
      - { alertname: LatheNoCoordinator, eval_time: 14m }
      - alertname: LatheNoCoordinator
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No coordinator is ready, so no run advances.
              runbook_url: docs/operating.md#lathenocoordinator
  - name: nothing is scraped any more
    interval: 1m
    input_series:
      - { series: 'lathe_ready{role="coordinator"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: LatheNoCoordinator, eval_time: 14m }
      - alertname: LatheNoCoordinator
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No coordinator is ready, so no run advances.
              runbook_url: docs/operating.md#lathenocoordinator
  - name: a worker is unready, and is not expected to be a coordinator
    interval: 1m
    input_series:
      - { series: 'lathe_role{role="worker",instance="a"}', values: 1x30 }
      - { series: 'lathe_ready{role="worker",instance="a"}', values: 1x5 0x25 }
      - { series: 'lathe_role{role="coordinator",instance="a"}', values: 0x30 }
      - { series: 'lathe_ready{role="coordinator",instance="a"}', values: 0x30 }
    alert_rule_test:
      - { alertname: LatheNotReady, eval_time: 15m }
      - alertname: LatheNotReady
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, role: worker, instance: a }
            exp_annotations:
              summary: The worker at a is not ready.
              runbook_url: docs/operating.md#lathenotready
  - name: the lag grows, and reads zero while a publish is being tried
    interval: 1m
    input_series:
      - { series: 'lathe_outbox_lag_seconds', values: 0 60 120 0 240 0 360 0 480 0 }
    alert_rule_test:
      - { alertname: LatheOutboxStuck, eval_time: 6m }
      - alertname: LatheOutboxStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Tasks are not reaching the queue.
              runbook_url: docs/operating.md#latheoutboxstuck
  - name: one kind has no worker
    interval: 1m
    input_series:
      - { series: 'lathe_oldest_task_seconds{kind="analyze"}', values: 0+60x20 }
      - { series: 'lathe_oldest_task_seconds{kind="experiment"}', values: 2x20 }
    alert_rule_test:
      - { alertname: LatheTasksWaiting, eval_time: 10m }
      - alertname: LatheTasksWaiting
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, kind: analyze }
            exp_annotations:
              summary: No worker takes the analyze tasks.
              runbook_url: docs/operating.md#lathetaskswaiting
  - name: one worker's death is borne, and a string of them is not
    interval: 1m
    input_series:
      - { series: 'lathe_lease_expiries_total', values: 0 16x30 17+1x30 }
    alert_rule_test:
      - { alertname: LatheLeasesExpiring, eval_time: 16m }
      - alertname: LatheLeasesExpiring
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Workers keep falling silent, and their calls are paid for again.
              runbook_url: docs/operating.md#latheleasesexpiring
  - name: a first dead letter
    interval: 1m
    input_series:
      - { series: 'lathe_dead_letters_total', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: LatheDeadLetters, eval_time: 5m }
      - alertname: LatheDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Workers got messages that they cannot read.
              runbook_url: docs/operating.md#lathedeadletters
  - name: half of one model's calls are throttled, and another's rows are rejected
    interval: 1m
    input_series:
      - { series: 'lathe_call_attempts_total{model="a",outcome="answered"}', values: 0+10x30 }
      - { series: 'lathe_call_attempts_total{model="a",outcome="throttled"}', values: 0x10 10+10x19 }
      - { series: 'lathe_call_attempts_total{model="b",outcome="rejected"}', values: 0+10x30 }
    alert_rule_test:
      - { alertname: LatheModelFailing, eval_time: 15m }
      - alertname: LatheModelFailing
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: warning, model: a }
            exp_annotations:
              summary: Over a quarter of the calls to a fail.
              runbook_url: docs/operating.md#lathemodelfailing
  - name: a model's first call is blocked, and the alert ends
    interval: 1m
    input_series:
      - { series: 'lathe_call_attempts_total{model="a",outcome="blocked"}', values: 1x30 }
    alert_rule_test:
      - { alertname: LatheModelBlocked, eval_time: 20m }
      - alertname: LatheModelBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, model: a }
            exp_annotations:
              summary: The provider of a refuses its key, name or balance.
              runbook_url: docs/operating.md#lathemodelblocked
  - name: a key is revoked
    interval: 1m
    input_series:
      - { series: 'lathe_call_attempts_total{model="a",outcome="blocked"}', values: 0x20 1x10 }
    alert_rule_test:
      - { alertname: LatheModelBlocked, eval_time: 20m }
      - alertname: LatheModelBlocked
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: warning, model: a }
            exp_annotations:
              summary: The provider of a refuses its key, name or balance.
              runbook_url: docs/operating.md#lathemodelblocked
  - name: two workers pass the limit together
    interval: 1m
    input_series:
      - { series: 'lathe_cost_usd_total{instance="a"}', values: 0+1x70 }
      - { series: 'lathe_cost_usd_total{instance="b"}', values: 0+1x70 }
    alert_rule_test:
      - { alertname: LatheSpendHigh, eval_time: 40m }
      - alertname: LatheSpendHigh
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More was spent in the last hour than is usual.
              runbook_url: docs/operating.md#lathespendhigh
  - name: refusals are the clients' affair, and failures ours
    interval: 1m
    input_series:
      - { series: 'lathe_rpcs_total{outcome="refused"}', values: 0+90x40 }
      - { series: 'lathe_rpcs_total{outcome="failed"}', values: 0x20 10+10x19 }
    alert_rule_test:
      - { alertname: LatheRpcsFailing, eval_time: 20m }
      - alertname: LatheRpcsFailing
        eval_time: 37m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over 5% of RPCs fail on the server.
              runbook_url: docs/operating.md#latherpcsfailing
  - name: callers' own mistakes are no failures, and the provider's are
    interval: 1m
    input_series:
      - { series: 'lathe_route_requests_total{lane="production",outcome="invalid_request"}', values: 0+60x40 }
      - { series: 'lathe_route_requests_total{lane="production",outcome="provider_error"}', values: 0x20 0+30x20 }
    alert_rule_test:
      - { alertname: LatheRoutesFailing, eval_time: 19m }
      - alertname: LatheRoutesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Over a twentieth of the requests to routes fail.
              runbook_url: docs/operating.md#latheroutesfailing
  - name: a gateway loses its coordinators
    interval: 1m
    input_series:
      - { series: 'lathe_role{role="gateway",instance="a"}', values: 1x30 }
      - { series: 'lathe_routes_current{instance="a"}', values: 1x10 0x20 }
    alert_rule_test:
      - { alertname: LatheRoutesStale, eval_time: 10m }
      - alertname: LatheRoutesStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The gateway at a hears of no changes.
              runbook_url: docs/operating.md#latheroutesstale
  - name: a record is dropped
    interval: 1m
    input_series:
      - { series: 'lathe_route_log_dropped_total', values: 0x10 1x10 }
    alert_rule_test:
      - { alertname: LatheRouteLogDropping, eval_time: 9m }
      - alertname: LatheRouteLogDropping
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Gateways are dropping the records of requests.
              runbook_url: docs/operating.md#latheroutelogdropping
