# Prometheus alert rules. Test them with: promtool test rules grafana/alerts.test.yaml
groups:
  - name: effortgate
    rules:
      - alert: EffortgateDown
        # Finds targets by what they exported, so that the job may have any name.
        expr: up == 0 and on (job) max_over_time(effortgate_in_flight[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape this replica.
      - alert: EffortgateGone
        expr: max by (job) (max_over_time(effortgate_in_flight[1h])) unless on (job) up
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The job has no replica left.
      - alert: EffortgateServerErrors
        expr: |
          sum by (job) (rate(effortgate_requests_total{status=~"5.."}[5m]))
            / sum by (job) (rate(effortgate_requests_total[5m])) > 0.05
          and sum by (job) (increase(effortgate_requests_total{status=~"5.."}[5m])) >= 5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Over 5% of responses are 5xx. Check the upstreams, limits.max_concurrent and the spool's disk.
      - alert: EffortgateDatabaseDown
        expr: effortgate_database_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: This replica cannot reach its database, and its spool is growing.
      - alert: EffortgateWorkUnverified
        expr: |
          sum by (job) (increase(effortgate_verdicts_total{verdict="unverified"}[30m]))
            / sum by (job) (increase(effortgate_verdicts_total[30m])) > 0.2
          and sum by (job) (increase(effortgate_verdicts_total{verdict="unverified"}[30m])) >= 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 20% of checks end without a verdict. Run effortgate doctor.
      - alert: EffortgateCacheMissesCostly
        expr: |
          sum by (job) (increase(effortgate_cache_miss_cost_usd_total[1h]))
            / sum by (job) (increase(effortgate_cost_usd_total[1h])) > 0.1
          and sum by (job) (increase(effortgate_cache_miss_cost_usd_total[1h])) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Cache misses from changes of effort are over 10% of spend.
      - alert: EffortgateSpendSpike
        expr: |
          sum by (job) (increase(effortgate_cost_usd_total[1h]))
            > 5 * sum by (job) (increase(effortgate_cost_usd_total[1d] offset 1h)) / 24
          and sum by (job) (increase(effortgate_cost_usd_total[1h])) > 50
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The last hour cost over USD 50 and five times the day's average. See effortgate report --since 1h --by caller.
      - alert: EffortgatePriceUnknown
        expr: sum by (job, model) (increase(effortgate_unpriced_calls_total[1h])) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: This model has no price, so costs leave it out. Set one in [prices].
      - alert: EffortgateDisputesWaiting
        expr: max by (job) (effortgate_taste_queue) > 0
        for: 1d
        labels:
          severity: info
        annotations:
          summary: The taste queue has not been empty for a day.
