# Prometheus rules for nodes that are scraped under the job name "refundnet".
groups:
  - name: refundnet
    rules:
      - alert: RefundnetNodeDown
        expr: up{job="refundnet"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer. The last line of its log names the cause."
      - alert: RefundnetNoQuorum
        expr: refundnet_validators_reachable < refundnet_validators_needed
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} hears too few validators, so it decides nothing."
      - alert: RefundnetStuck
        expr: refundnet_commit_age_seconds > 60
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has run no commit for a minute."
      - alert: RefundnetEquivocation
        expr: increase(refundnet_events_total{event="equivocation"}[1h]) > 0
        labels: {severity: page}
        annotations:
          summary: "A validator signed two blocks for one round. /v1/equivocations has the evidence."
      - alert: RefundnetValidatorMissing
        expr: refundnet_validators_reachable < refundnet_validators
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} does not hear every validator, so the network can bear fewer faults."
      - alert: RefundnetRepairedDamage
        expr: refundnet_damaged_copies > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has repaired damaged data. Check its disk, then delete data/damaged-*."
      - alert: RefundnetNotReady
        expr: refundnet_ready == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is not ready. /readyz says why."
      - alert: RefundnetClockSkew
        expr: abs(refundnet_commit_lag_seconds) > 30 and refundnet_ready == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The clock of {{ $labels.instance }} is over 30 s from the validators'."
      - alert: RefundnetDiskFilling
        expr: refundnet_disk_free_bytes < 1e9 or predict_linear(refundnet_disk_free_bytes[6h], 3 * 86400) < 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "The disk of {{ $labels.instance }} has under 1 GB or three days left."
      - alert: RefundnetWalGrowing
        expr: refundnet_wal_bytes > 1e9
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The write-ahead log of {{ $labels.instance }} is over 1 GB. Look for a backup that hangs."
      - alert: RefundnetLogUnread
        expr: increase(refundnet_log_lines_dropped_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, since whatever takes its log has stalled."
      - alert: RefundnetRefusingClients
        expr: rate(refundnet_http_responses_total{status="429"}[5m]) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing a client that is past its share."
      - alert: RefundnetMemory
        expr: process_resident_memory_bytes{job="refundnet"} > 512 * 2^20
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} holds more than 512 MB."
