# e2e/alerts.test.yaml tests each of these.
groups:
  - name: culvert
    rules:
      - alert: CulvertJobStalled
        expr: max by (namespace, streamjob) (culvert_job_condition{condition="Stalled"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} is stalled. Its condition says what to do."
      - alert: CulvertJobNotSettling
        expr: max by (namespace, streamjob) (culvert_job_condition{condition="Reconciling"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} has been starting, upgrading or trying a rule for 30 minutes."
      - alert: CulvertJobUnprotected
        expr: max by (namespace, streamjob) (culvert_job_condition{condition="Protected"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} cannot rotate its keys or credentials, or write its audit log."
      - alert: CulvertRuleNeverMatches
        expr: max by (namespace, streamjob) (culvert_job_condition{condition="RulesMatch"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A rule of {{ $labels.namespace }}/{{ $labels.streamjob }} has never matched, so it may protect nothing."
      - alert: CulvertRuleStoppedMatching
        expr: |-
          sum by (namespace, streamjob, masking_rule, rule) (increase(culvert_rule_matches_total[15m])) == 0
          and sum by (namespace, streamjob, masking_rule, rule) (increase(culvert_rule_records_total[15m])) > 1000
          and max_over_time((
            sum by (namespace, streamjob, masking_rule, rule) (increase(culvert_rule_matches_total[1h]))
            / (sum by (namespace, streamjob, masking_rule, rule) (increase(culvert_rule_records_total[1h])) > 1000)
          )[7d:1h]) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The rule {{ $labels.rule }} of {{ $labels.namespace }}/{{ $labels.streamjob }} has stopped matching. A field may have been renamed."
      - alert: CulvertPartitionStalled
        expr: sum by (namespace, streamjob) (culvert_stalled_partitions) > sum by (namespace, streamjob) (culvert_paused_partitions)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.namespace }}/{{ $labels.streamjob }} has lag and does not move."
      - alert: CulvertLagUnknown
        expr: max by (namespace, streamjob) (culvert_lag_unknown) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} cannot see its offsets. A partition may be offline."
      - alert: CulvertLagGrowing
        expr: |-
          sum by (namespace, streamjob) (culvert_lag_offsets) > 10000
          and sum by (namespace, streamjob) (deriv(culvert_lag_offsets[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} falls further behind."
      - alert: CulvertWatermarkStuck
        expr: |-
          max by (namespace, streamjob) (culvert_windowed) == 1
          and sum by (namespace, streamjob) (rate(culvert_records_in_total{stage="0-source"}[10m])) > 0
          unless max by (namespace, streamjob) (delta(culvert_watermark_timestamp_seconds[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} reads records, but its windows do not close."
      - alert: CulvertInvalidRecords
        expr: |-
          sum by (namespace, streamjob) (
            (culvert_records_invalid_total unless culvert_records_invalid_total offset 10m)
            or increase(culvert_records_invalid_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.streamjob }} has set records aside. See its dead-letter topic."
      - alert: CulvertCheckpointsFailing
        expr: sum by (namespace, streamjob) (culvert_checkpoint_failing_shards) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints of {{ $labels.namespace }}/{{ $labels.streamjob }} keep failing, and its shuffle topics grow."
      - alert: CulvertKeyOverdue
        expr: max by (namespace, streamjob) (time() - culvert_key_created_timestamp_seconds - culvert_key_rotation_period_seconds) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The data key of {{ $labels.namespace }}/{{ $labels.streamjob }} should have been replaced."
      - alert: CulvertOperatorDown
        expr: absent(culvert_operator_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No operator leads. Jobs run on, but no change reaches them."
