# Prometheus alert rules, for replicas that tick every minute.
# Where the config has [jobs], the label lapsed_job says which job an alert is about.
groups:
  - name: lapsed
    rules:
      - alert: LapsedTicksMissed
        expr: >-
          time() - max by (lapsed_job) (lapsed_last_finished_tick_timestamp_seconds) > 300
          or absent(lapsed_last_finished_tick_timestamp_seconds)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica has finished a tick for five minutes. Run `lapsed status`.

      - alert: LapsedSweepsFailing
        expr: sum by (lapsed_job) (increase(lapsed_sweep_failures_total[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Sweeps keep failing. The `sweep_failed` log lines say why.

      - alert: LapsedBrakeTripped
        expr: max by (lapsed_job) (lapsed_brake_tripped) > 0
        labels: { severity: critical }
        annotations:
          summary: The brake has tripped, and nothing closes until a person decides. Run `lapsed status`.

      - alert: LapsedOrdersFailing
        expr: sum by (lapsed_job) (increase(lapsed_orders_failed_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some orders cannot be closed. The `order_failed` log lines say why.

      - alert: LapsedOrdersOverdue
        expr: >-
          max by (lapsed_job) (lapsed_oldest_overdue_seconds) > 3600
          unless max by (lapsed_job) (lapsed_paused) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: An order has been due for an hour. It fails, is busy, or is kept open by the gate or the brake. Run `lapsed status`.

      - alert: LapsedLatePayments
        expr: max by (lapsed_job) (lapsed_late_payments) > 0
        labels: { severity: warning }
        annotations:
          summary: A buyer has paid for a closed order, whose stock is on sale again. Run `lapsed audit`.

      - alert: LapsedLockUnreachable
        expr: sum(increase(lapsed_lock_unreachable_total[3m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica cannot reach the lock's server.

      - alert: LapsedGateFailing
        expr: sum by (lapsed_job) (increase(lapsed_gate_failures_total[30m])) > 2
        labels: { severity: warning }
        annotations:
          summary: The gate gives no usable answer, so due orders stay open.

      - alert: LapsedCloserFailing
        expr: sum by (lapsed_job) (increase(lapsed_closer_failures_total[30m])) > 2
        labels: { severity: warning }
        annotations:
          summary: Requests to the closer fail, so due orders may stay open.

      - alert: LapsedStockOwed
        expr: max by (lapsed_job) (lapsed_oldest_debt_seconds) > 300
        labels: { severity: warning }
        annotations:
          summary: The stock of closed orders has not returned for five minutes. See `lapsed status`.

      - alert: LapsedWebhookBehind
        expr: max by (lapsed_job) (lapsed_webhook_pending) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Events are waiting for the webhook.

      - alert: LapsedStillPaused
        expr: max by (lapsed_job) (lapsed_paused) > 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: Closing has been paused for two hours. Run `lapsed resume`.
