# Prometheus rules. Each gateway must be scraped, in a job that holds one installation's gateways.
groups:
  - name: anser-money
    rules:
      - alert: AnserJournalUnwritable
        expr: anser_dependency_up{dependency="journal"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot record usage, so it refuses inference.
            Free or mend the disk of its data folder, and never delete journal/.

      - alert: AnserDatabaseDown
        expr: anser_dependency_up{dependency="database"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot use the database, and its leased credit ends within four minutes.
            Restore the database, and keep the data folder, which holds the usage since.

      # A busy gateway always has a second's records, so only a backlog that never shrinks counts.
      - alert: AnserUsageNotSettling
        expr: anser_usage_unsettled_records > 100 and resets(anser_usage_unsettled_records[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Usage on {{ $labels.instance }} is not reaching the ledger.
            Read its log and keep its data folder; once the backlog has gone, run `anser billing verify`.

      - alert: AnserNoLeader
        expr: sum by (job) (anser_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            No gateway leads, so management, workloads and invoices stand still.
            Check that the gateways reach PostgreSQL, with `anser doctor`.

      - alert: AnserSeveralLeaders
        expr: sum by (job) (anser_leader) > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} gateways lead. Check that they have the same database_url,
            or give each installation a job of its own.

      - alert: AnserDiskNearlyFull
        expr: anser_data_folder_free_bytes / anser_data_folder_size_bytes < 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The data folder's disk on {{ $labels.instance }} has {{ $value | humanizePercentage }} free,
            and inference stops when it is full. Grow it or delete old models, and never delete journal/.

      - alert: AnserDiskFilling
        expr: >-
          anser_data_folder_free_bytes / anser_data_folder_size_bytes < 0.25
          and predict_linear(anser_data_folder_free_bytes[6h], 86400) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            The data folder's disk on {{ $labels.instance }} will be full within a day.
            Grow it, or shorten the retention settings.

  - name: anser-service
    rules:
      # Only a gateway has anser_build_info, which picks its `up` from those of other jobs.
      - alert: AnserGatewayDown
        expr: up == 0 and on (job, instance) last_over_time(anser_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} does not answer.
            Start it again on the same data folder, whose journal may hold usage that is not yet billed.

      - alert: AnserAbsent
        expr: absent(anser_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway reports metrics. Check that one runs, that it has metrics_listen, and that it is scraped.

      # Refusals are left out, so that a flood of them cannot hide failures.
      - alert: AnserRequestsFailing
        expr: >-
          sum by (job, api) (rate(anser_requests_total{outcome="error"}[5m]))
          / sum by (job, api) (rate(anser_requests_total{outcome=~"ok|error"}[5m])) > 0.05
          and sum by (job, api) (increase(anser_requests_total{outcome="error"}[5m])) > 10
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of {{ $labels.api }} requests fail.
            Read the warnings in the gateways' logs, and run `anser doctor`.

      - alert: AnserRedisDown
        expr: anser_dependency_up{dependency="redis"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot reach Redis, so it grants each tenant's whole rate limit by itself.
            Restore Redis; no money depends on it.

      - alert: AnserStorageDown
        expr: anser_dependency_up{dependency="storage"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot use S3, so deploys fail and only cached models load.
            Check the bucket and its keys with `anser doctor`.

      - alert: AnserRequestsQueueing
        expr: rate(anser_queue_seconds_total[5m]) / rate(anser_model_rows_total[5m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Requests on {{ $labels.instance }} wait over a second a row for a worker.
            Raise the busy endpoints' --max-replicas, or add cores or a gateway.

      - alert: AnserWorkersFailing
        expr: increase(anser_worker_failures_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: >-
            Workers keep dying on {{ $labels.instance }}.
            Find the model in its log; if memory ran out, raise worker_memory.

      - alert: AnserEndpointsFailed
        expr: max by (job) (anser_endpoints{state="failed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Endpoints that cannot load their model: {{ $value }}.
            Read the reason in the log, and tell the tenant if the model is at fault.

      # Leadership moves, so these two leave out the instance.
      - alert: AnserMachineSilent
        expr: max by (job) (anser_machines{state="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Machines that have stopped reporting, and earn nothing: {{ $value }}.
            Find them with `anser machines`, and restart them or their agents.

      - alert: AnserWorkloadsWaiting
        expr: max by (job) (anser_workloads{state="queued"}) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            The queue of workloads has not been empty for six hours.
            See in the portal what they wait for, and add machines or raise quotas.
