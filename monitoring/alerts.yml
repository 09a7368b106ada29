# Prometheus alert rules for one party's node and engine. docs/operations/monitoring.md says how to scrape them.
groups:
  - name: triplemint
    rules:
      - alert: TriplemintLowStock
        # A refill starts as soon as the stock is below the mark, so staying there means that it cannot keep up.
        expr: triplemint_refill_available_items < triplemint_refill_low_items
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The stock of {{ $labels.protocol }} {{ $labels.kind }}s stays below its low mark."
          action: "See on the dashboard what the refill job waits for. If it runs, every party needs more workers."

      - alert: TriplemintStockRunningOut
        expr: |
          triplemint_stock_available_items < increase(triplemint_stock_consumed_items_total[1h])
          unless on (job, instance, protocol, kind) triplemint_refill_low_items
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The stock of {{ $labels.protocol }} {{ $labels.kind }}s will last less than an hour, and has no refill."
          action: "Order stock, or set a refill."

      - alert: TriplemintPeerDown
        expr: triplemint_peer_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The node of party {{ $labels.peer }} cannot be reached."
          action: "Run `triplemint doctor`. No stock can be made or reserved without every party."

      - alert: TriplemintFailedCheck
        expr: increase(triplemint_failed_checks_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A check has failed: some party broke the protocol."
          action: "The log names the job or computation, the check and, where it can be known, the party."

      - alert: TriplemintHalted
        # Unlike the count of failed checks, a halt outlasts a restart.
        expr: triplemint_halted == 1
        labels:
          severity: critical
        annotations:
          summary: "The node accepts no jobs, after a failed check or too many incidents."
          action: "Find the cause before you run `triplemint resume`: each try is a chance for a cheater."

      - alert: TriplemintDiskLow
        expr: triplemint_disk_low == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The node's disk has no room for another batch, so no party can make stock."
          action: "Free disk space, cancel jobs, or give up stock with `triplemint inventory discard`."

      - alert: TriplemintJobStalled
        expr: |
          sum without (state) (triplemint_jobs{state=~"queued|running"}) > 0
          unless ignoring (outcome) increase(triplemint_batches_total{outcome="stored"}[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Jobs are due, and no batch has been stored for at least 15 minutes."
          action: "`triplemint jobs list` says what each job waits for."

      - alert: TriplemintProposalWaiting
        expr: triplemint_proposals_waiting > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A proposal waits for this party's approval."
          action: "Find it with `triplemint proposals list`, read it with `proposals show`, and approve or reject it."

      - alert: TriplemintDown
        expr: up{job=~"triplemint.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: "Check that the service runs, and that Prometheus's token has not expired."
