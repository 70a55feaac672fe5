# In each test the job "bad" must fire, and not too early; the other jobs must not.
rule_files:
  - alerts.yaml

tests:
  - name: a replica stops answering, and so does something else
    interval: 1m
    input_series:
      - series: 'up{job="bad"}'
        values: 1 1 0x10
      - series: 'effortgate_in_flight{job="bad"}'
        values: 0 0 stale
      - series: 'up{job="other"}'
        values: 0x12
      - series: 'up{job="good"}'
        values: 1x12
      - series: 'effortgate_in_flight{job="good"}'
        values: 0x12
    alert_rule_test:
      - { alertname: EffortgateDown, eval_time: 5m, exp_alerts: [] }
      - alertname: EffortgateDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: Prometheus cannot scrape this replica.

  - name: the last replica disappears
    interval: 1m
    input_series:
      - series: 'up{job="bad"}'
        values: 1 1 stale
      - series: 'effortgate_in_flight{job="bad"}'
        values: 0 0 stale
      - series: 'up{job="good"}'
        values: 1x12
      - series: 'effortgate_in_flight{job="good"}'
        values: 0x12
    alert_rule_test:
      - { alertname: EffortgateGone, eval_time: 5m, exp_alerts: [] }
      - alertname: EffortgateGone
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: The job has no replica left.

  - name: many errors fire, a small share or a small number does not
    interval: 1m
    input_series:
      - series: 'effortgate_requests_total{job="bad", status="200"}'
        values: 0+80x15
      - series: 'effortgate_requests_total{job="bad", status="502"}'
        values: 0+20x15
      - series: 'effortgate_requests_total{job="busy", status="200"}'
        values: 0+980x15
      - series: 'effortgate_requests_total{job="busy", status="502"}'
        values: 0+20x15
      - series: 'effortgate_requests_total{job="busy", status="429"}'
        values: 0+200x15
      - series: 'effortgate_requests_total{job="quiet", status="502"}'
        values: 0+0.5x15
    alert_rule_test:
      - { alertname: EffortgateServerErrors, eval_time: 4m, exp_alerts: [] }
      - alertname: EffortgateServerErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: Over 5% of responses are 5xx. Check the upstreams, limits.max_concurrent and the spool's disk.

  - name: an outage fires, a restart does not
    interval: 1m
    input_series:
      - series: 'effortgate_database_up{job="bad"}'
        values: 1 1 0x5
      - series: 'effortgate_database_up{job="restarted"}'
        values: 1 1 1 1 0 0 1
    alert_rule_test:
      - { alertname: EffortgateDatabaseDown, eval_time: 3m, exp_alerts: [] }
      - alertname: EffortgateDatabaseDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: This replica cannot reach its database, and its spool is growing.

  - name: a failing judge fires, a strict one does not
    interval: 1m
    input_series:
      - series: 'effortgate_verdicts_total{job="bad", verdict="accepted"}'
        values: 0+2x40
      - series: 'effortgate_verdicts_total{job="bad", verdict="unverified"}'
        values: 0+1x40
      - series: 'effortgate_verdicts_total{job="strict", verdict="rejected"}'
        values: 0+20x40
      - series: 'effortgate_verdicts_total{job="strict", verdict="unverified"}'
        values: 0+1x40
      - series: 'effortgate_verdicts_total{job="quiet", verdict="unverified"}'
        values: 0+0.1x40
    alert_rule_test:
      - { alertname: EffortgateWorkUnverified, eval_time: 10m, exp_alerts: [] }
      - alertname: EffortgateWorkUnverified
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: Over 20% of checks end without a verdict. Run effortgate doctor.

  - name: misses fire when they are a large share of real money
    interval: 1m
    input_series:
      - series: 'effortgate_cost_usd_total{job="bad"}'
        values: 0+1x90
      - series: 'effortgate_cache_miss_cost_usd_total{job="bad"}'
        values: 0+0.2x90
      - series: 'effortgate_cost_usd_total{job="good"}'
        values: 0+1x90
      - series: 'effortgate_cache_miss_cost_usd_total{job="good"}'
        values: 0+0.05x90
      - series: 'effortgate_cost_usd_total{job="quiet"}'
        values: 0+0.01x90
      - series: 'effortgate_cache_miss_cost_usd_total{job="quiet"}'
        values: 0+0.005x90
    alert_rule_test:
      - { alertname: EffortgateCacheMissesCostly, eval_time: 30m, exp_alerts: [] }
      - alertname: EffortgateCacheMissesCostly
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: Cache misses from changes of effort are over 10% of spend.

  - name: a jump in spend fires, steady or small spend does not
    interval: 5m
    input_series:
      - series: 'effortgate_cost_usd_total{job="bad"}'
        values: 0+1x311 312+20x24
      - series: 'effortgate_cost_usd_total{job="steady"}'
        values: 0+20x336
      - series: 'effortgate_cost_usd_total{job="small"}'
        values: 0+0.01x311 3.12+1x24
    alert_rule_test:
      - { alertname: EffortgateSpendSpike, eval_time: 26h, exp_alerts: [] }
      - alertname: EffortgateSpendSpike
        eval_time: 27h
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: The last hour cost over USD 50 and five times the day's average. See effortgate report --since 1h --by caller.

  - name: only a model without a price fires
    interval: 1m
    input_series:
      - series: 'effortgate_unpriced_calls_total{job="bad", model="homemade"}'
        values: 0+1x60
      - series: 'effortgate_unpriced_calls_total{job="bad", model="listed"}'
        values: 0x60
    alert_rule_test:
      - { alertname: EffortgatePriceUnknown, eval_time: 20m, exp_alerts: [] }
      - alertname: EffortgatePriceUnknown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: info, job: bad, model: homemade }
            exp_annotations:
              summary: This model has no price, so costs leave it out. Set one in [prices].

  - name: a queue fires unless it is emptied
    interval: 4m
    input_series:
      - series: 'effortgate_taste_queue{job="bad"}'
        values: 2x400
      - series: 'effortgate_taste_queue{job="good"}'
        values: 2x100 0 0 1x300
    alert_rule_test:
      - { alertname: EffortgateDisputesWaiting, eval_time: 23h, exp_alerts: [] }
      - alertname: EffortgateDisputesWaiting
        eval_time: 25h
        exp_alerts:
          - exp_labels: { severity: info, job: bad }
            exp_annotations:
              summary: The taste queue has not been empty for a day.
