# For `promtool test rules`. Each case lists every alert that fires, so it also shows what must stay quiet.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a busy installation with brief faults
    interval: 1m
    input_series:
      - &gateway {series: 'anser_build_info{job="anser", instance="a"}', values: 1x400}
      - {series: 'up{job="anser", instance="a"}', values: 1x10 0 1x20}
      - {series: 'up{job="other", instance="b"}', values: 0x30}
      - {series: 'anser_leader{job="anser", instance="a"}', values: 1x10 0x20}
      - {series: 'anser_leader{job="anser", instance="b"}', values: 0x11 1x19}
      - {series: 'anser_dependency_up{dependency="database"}', values: 1x10 0 1x20}
      - {series: anser_usage_unsettled_records, values: 900+9x3 900+9x3 900+9x3 900+9x3 900+9x3 900+9x3}
      - {series: 'anser_requests_total{api="oip", outcome="ok"}', values: 0+6000x30}
      - {series: 'anser_requests_total{api="oip", outcome="error"}', values: 0+60x30}
      - {series: 'anser_requests_total{api="grpc", outcome="error"}', values: 0+1x30}
      - {series: anser_queue_seconds_total, values: 0+60x30}
      - {series: anser_model_rows_total, values: 0+6000x30}
      - {series: anser_worker_failures_total, values: 0x10 2x20}
      - {series: anser_data_folder_free_bytes, values: 20x30}
      - {series: anser_data_folder_size_bytes, values: 100x30}
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 25m
        exp_samples: []

  - name: the database is down, and usage piles up
    interval: 1m
    input_series:
      - *gateway
      - {series: 'anser_dependency_up{instance="a", dependency="database"}', values: 0x12 1x5}
      - {series: 'anser_leader{instance="a"}', values: 0x12 1x5}
      - {series: 'anser_usage_unsettled_records{instance="a"}', values: 0+500x4 2000x7 150x5}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="AnserDatabaseDown"}', value: 1}
          - {labels: '{alertname="AnserNoLeader"}', value: 1}
          - {labels: '{alertname="AnserUsageNotSettling"}', value: 1}
      - {expr: *firing, eval_time: 13m, exp_samples: []}

  - name: the disk fills
    interval: 1m
    input_series:
      - *gateway
      - {series: anser_data_folder_free_bytes, values: 200-1x200}
      - {series: anser_data_folder_size_bytes, values: 1000x200}
      - {series: 'anser_dependency_up{dependency="journal"}', values: 1x195 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="AnserDiskFilling"}', value: 1}
      - expr: *firing
        eval_time: 200m
        exp_samples:
          - {labels: '{alertname="AnserDiskFilling"}', value: 1}
          - {labels: '{alertname="AnserDiskNearlyFull"}', value: 1}
          - {labels: '{alertname="AnserJournalUnwritable"}', value: 1}

  - name: the gateways die in turn
    interval: 1m
    input_series:
      - {series: 'anser_build_info{job="anser", instance="a"}', values: 1x4 stale}
      - {series: 'anser_build_info{job="anser", instance="b"}', values: 1x19 stale}
      - {series: 'up{job="anser", instance="a"}', values: 1x4 0x30}
      - {series: 'up{job="anser", instance="b"}', values: 1x19 0x15}
    alert_rule_test:
      - alertname: AnserGatewayDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: anser, instance: a}
            exp_annotations:
              summary: >-
                a does not answer.
                Start it again on the same data folder, whose journal may hold usage that is not yet billed.
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AnserGatewayDown"}', value: 2}
          - {labels: '{alertname="AnserAbsent"}', value: 1}

  - name: two gateways lead, without Redis and S3
    interval: 1m
    input_series:
      - *gateway
      - {series: 'anser_leader{job="anser", instance="a"}', values: 1x10}
      - {series: 'anser_leader{job="anser", instance="b"}', values: 1x10}
      - {series: 'anser_dependency_up{dependency="redis"}', values: 0x10}
      - {series: 'anser_dependency_up{dependency="storage"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AnserSeveralLeaders"}', value: 1}
          - {labels: '{alertname="AnserRedisDown"}', value: 1}
          - {labels: '{alertname="AnserStorageDown"}', value: 1}

  - name: models fail, behind a flood of refusals
    interval: 1m
    input_series:
      - *gateway
      - {series: 'anser_requests_total{api="oip", outcome="ok"}', values: 0+90x40}
      - {series: 'anser_requests_total{api="oip", outcome="error"}', values: 0+10x40}
      - {series: 'anser_requests_total{api="oip", outcome="limited"}', values: 0+90000x40}
      - {series: anser_queue_seconds_total, values: 0+200x40}
      - {series: anser_model_rows_total, values: 0+100x40}
      - {series: anser_worker_failures_total, values: 0+1x40}
      - {series: 'anser_endpoints{state="failed"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="AnserRequestsFailing"}', value: 1}
          - {labels: '{alertname="AnserRequestsQueueing"}', value: 1}
          - {labels: '{alertname="AnserWorkersFailing"}', value: 1}
          - {labels: '{alertname="AnserEndpointsFailed"}', value: 1}

  - name: a machine is silent and jobs wait, across a change of leader
    interval: 1m
    input_series:
      - *gateway
      - {series: 'anser_machines{instance="a", state="silent"}', values: 1x299 stale}
      - {series: 'anser_machines{instance="b", state="silent"}', values: _x300 1x100}
      - {series: 'anser_workloads{instance="a", state="queued"}', values: 3x299 stale}
      - {series: 'anser_workloads{instance="b", state="queued"}', values: _x300 3x100}
    promql_expr_test:
      - expr: *firing
        eval_time: 301m
        exp_samples:
          - {labels: '{alertname="AnserMachineSilent"}', value: 1}
      - expr: *firing
        eval_time: 370m
        exp_samples:
          - {labels: '{alertname="AnserMachineSilent"}', value: 1}
          - {labels: '{alertname="AnserWorkloadsWaiting"}', value: 1}
