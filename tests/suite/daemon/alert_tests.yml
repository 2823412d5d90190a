# For `promtool test rules`. Each series has a value a minute.
rule_files: [../../../config/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'lapsed_brake_tripped{lapsed_job="a"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: LapsedBrakeTripped, eval_time: 1m }
      - alertname: LapsedBrakeTripped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, lapsed_job: a }
            exp_annotations:
              summary: The brake has tripped, and nothing closes until a person decides. Run `lapsed status`.

  - interval: 1m
    input_series:
      - { series: 'lapsed_paused{lapsed_job="a"}', values: 1+0x130 }
    alert_rule_test:
      - { alertname: LapsedStillPaused, eval_time: 119m }
      - alertname: LapsedStillPaused
        eval_time: 121m
        exp_alerts:
          - exp_labels: { severity: warning, lapsed_job: a }
            exp_annotations:
              summary: Closing has been paused for two hours. Run `lapsed resume`.

  - interval: 1m
    input_series:
      - { series: 'lapsed_oldest_overdue_seconds{lapsed_job="a"}', values: 0+60x80 }
      - { series: 'lapsed_oldest_overdue_seconds{lapsed_job="paused"}', values: 0+60x80 }
      - { series: 'lapsed_paused{lapsed_job="paused"}', values: 1+0x80 }
    alert_rule_test:
      - { alertname: LapsedOrdersOverdue, eval_time: 70m }
      - alertname: LapsedOrdersOverdue
        eval_time: 72m
        exp_alerts:
          - exp_labels: { severity: warning, lapsed_job: a }
            exp_annotations:
              summary: An order has been due for an hour. It fails, is busy, or is kept open by the gate or the brake. Run `lapsed status`.

  - interval: 1m
    input_series:
      - { series: 'lapsed_oldest_debt_seconds{lapsed_job="a"}', values: 0+60x10 }
    alert_rule_test:
      - { alertname: LapsedStockOwed, eval_time: 5m }
      - alertname: LapsedStockOwed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, lapsed_job: a }
            exp_annotations:
              summary: The stock of closed orders has not returned for five minutes. See `lapsed status`.

  - interval: 1m
    input_series:
      - { series: 'lapsed_late_payments{lapsed_job="a"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: LapsedLatePayments, eval_time: 1m }
      - alertname: LapsedLatePayments
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, lapsed_job: a }
            exp_annotations:
              summary: A buyer has paid for a closed order, whose stock is on sale again. Run `lapsed audit`.
