# For `promtool test rules`. Each alert is shown to fire, and to stay quiet in the nearest harmless case.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: stock that stays low alerts, and a dip that the refill repairs does not
    interval: 1m
    input_series:
      - {series: 'triplemint_refill_low_items{protocol="orlandi",kind="triple"}', values: 100x30}
      - {series: 'triplemint_refill_available_items{protocol="orlandi",kind="triple"}', values: 99x30}
      - {series: 'triplemint_refill_low_items{protocol="orlandi",kind="bit"}', values: 100x30}
      - {series: 'triplemint_refill_available_items{protocol="orlandi",kind="bit"}', values: 100x10 5x10 100x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: TriplemintLowStock
        exp_alerts:
          - exp_labels: {severity: warning, protocol: orlandi, kind: triple}
            exp_annotations:
              summary: The stock of orlandi triples stays below its low mark.
              action: See on the dashboard what the refill job waits for. If it runs, every party needs more workers.

  - name: a pool that drains alerts, unless it has a refill or plenty
    interval: 1m
    input_series:
      - {series: 'triplemint_stock_available_items{protocol="dgkn",kind="triple"}', values: 1000-10x70}
      - {series: 'triplemint_stock_consumed_items_total{protocol="dgkn",kind="triple"}', values: 0+10x70}
      - {series: 'triplemint_stock_available_items{protocol="dgkn",kind="bit"}', values: 1000-10x70}
      - {series: 'triplemint_stock_consumed_items_total{protocol="dgkn",kind="bit"}', values: 0+10x70}
      - {series: 'triplemint_refill_low_items{protocol="dgkn",kind="bit"}', values: 100x70}
      - {series: 'triplemint_stock_available_items{protocol="dgkn",kind="random"}', values: 9000-10x70}
      - {series: 'triplemint_stock_consumed_items_total{protocol="dgkn",kind="random"}', values: 0+10x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: TriplemintStockRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, protocol: dgkn, kind: triple}
            exp_annotations:
              summary: The stock of dgkn triples will last less than an hour, and has no refill.
              action: Order stock, or set a refill.

  - name: a peer that stays down alerts, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'triplemint_peer_up{peer="2"}', values: 1 0x10}
      - {series: 'triplemint_peer_up{peer="3"}', values: 1x5 0x2 1x3}
    alert_rule_test:
      - eval_time: 7m
        alertname: TriplemintPeerDown
        exp_alerts:
          - exp_labels: {severity: critical, peer: "2"}
            exp_annotations:
              summary: The node of party 2 cannot be reached.
              action: Run `triplemint doctor`. No stock can be made or reserved without every party.

  - name: one failed check alerts at once, and the halt for as long as it lasts
    interval: 1m
    input_series:
      - {series: triplemint_failed_checks_total, values: 0x4 1x100}
      - {series: triplemint_halted, values: 0x4 1x100}
    alert_rule_test:
      - {eval_time: 4m, alertname: TriplemintFailedCheck, exp_alerts: []}
      - {eval_time: 4m, alertname: TriplemintHalted, exp_alerts: []}
      - {eval_time: 90m, alertname: TriplemintFailedCheck, exp_alerts: []}
      - eval_time: 5m
        alertname: TriplemintFailedCheck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A check has failed: some party broke the protocol."
              action: The log names the job or computation, the check and, where it can be known, the party.
      - eval_time: 90m
        alertname: TriplemintHalted
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The node accepts no jobs, after a failed check or too many incidents.
              action: "Find the cause before you run `triplemint resume`: each try is a chance for a cheater."

  - name: a job that stores nothing alerts, and one that advances or is not due does not
    interval: 1m
    input_series:
      - {series: 'triplemint_jobs{instance="stuck",state="running"}', values: 1x40}
      - {series: 'triplemint_batches_total{instance="stuck",outcome="stored"}', values: 7x40}
      - {series: 'triplemint_batches_total{instance="stuck",outcome="lost"}', values: 0+1x40}
      - {series: 'triplemint_jobs{instance="busy",state="running"}', values: 1x40}
      - {series: 'triplemint_batches_total{instance="busy",outcome="stored"}', values: 0+1x40}
      - {series: 'triplemint_jobs{instance="overnight",state="scheduled"}', values: 1x40}
      - {series: 'triplemint_jobs{instance="overnight",state="queued"}', values: 0x40}
      - {series: 'triplemint_batches_total{instance="overnight",outcome="stored"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: TriplemintJobStalled, exp_alerts: []}
      - eval_time: 20m
        alertname: TriplemintJobStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations:
              summary: Jobs are due, and no batch has been stored for at least 15 minutes.
              action: "`triplemint jobs list` says what each job waits for."

  - name: a disk that stays nearly full alerts, and a brief shortage does not
    interval: 1m
    input_series:
      - {series: 'triplemint_disk_low{instance="full"}', values: 1x5}
      - {series: 'triplemint_disk_low{instance="brief"}', values: 0 0 1 1 0}
    alert_rule_test:
      - eval_time: 3m
        alertname: TriplemintDiskLow
        exp_alerts:
          - exp_labels: {severity: critical, instance: full}
            exp_annotations:
              summary: The node's disk has no room for another batch, so no party can make stock.
              action: Free disk space, cancel jobs, or give up stock with `triplemint inventory discard`.

  - name: a proposal that waits alerts, and one that was approved at once does not
    interval: 1m
    input_series:
      - {series: 'triplemint_proposals_waiting{instance="unread"}', values: 1x8}
      - {series: 'triplemint_proposals_waiting{instance="prompt"}', values: 0 0 0 0 1 1 1 0}
    alert_rule_test:
      - eval_time: 6m
        alertname: TriplemintProposalWaiting
        exp_alerts:
          - exp_labels: {severity: warning, instance: unread}
            exp_annotations:
              summary: A proposal waits for this party's approval.
              action: Find it with `triplemint proposals list`, read it with `proposals show`, and approve or reject it.

  - name: one of our services that is down alerts, and somebody else's does not
    interval: 1m
    input_series:
      - {series: 'up{job="triplemint",instance="node"}', values: 0x5}
      - {series: 'up{job="triplemint",instance="engine"}', values: 1x5}
      - {series: 'up{job="other",instance="other"}', values: 0x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: TriplemintDown
        exp_alerts:
          - exp_labels: {severity: critical, job: triplemint, instance: node}
            exp_annotations:
              summary: node cannot be scraped.
              action: Check that the service runs, and that Prometheus's token has not expired.
