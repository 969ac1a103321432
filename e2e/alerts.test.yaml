# For `promtool test rules`. Each alert fires for the job `bad`, not early, and never for `good`.
rule_files: [../charts/culvert/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'culvert_job_condition{namespace="bank",streamjob="bad",condition="Stalled"}', values: 1x60}
      - {series: 'culvert_job_condition{namespace="bank",streamjob="good",condition="Stalled"}', values: 1 1 1 0x57}
    alert_rule_test:
      - {eval_time: 4m, alertname: CulvertJobStalled}
      - eval_time: 6m
        alertname: CulvertJobStalled
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad is stalled. Its condition says what to do."}
  - interval: 1m
    input_series:
      - {series: 'culvert_job_condition{namespace="bank",streamjob="bad",condition="Reconciling"}', values: 1x60}
      - {series: 'culvert_job_condition{namespace="bank",streamjob="good",condition="Reconciling"}', values: 1x20 0x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: CulvertJobNotSettling}
      - eval_time: 31m
        alertname: CulvertJobNotSettling
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad has been starting, upgrading or trying a rule for 30 minutes."}
  - interval: 1m
    input_series:
      - {series: 'culvert_job_condition{namespace="bank",streamjob="bad",condition="Protected"}', values: 0x60}
      - {series: 'culvert_job_condition{namespace="bank",streamjob="good",condition="Protected"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: CulvertJobUnprotected}
      - eval_time: 16m
        alertname: CulvertJobUnprotected
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad cannot rotate its keys or credentials, or write its audit log."}
  - interval: 1m
    input_series:
      - {series: 'culvert_job_condition{namespace="bank",streamjob="bad",condition="RulesMatch"}', values: 0x90}
      - {series: 'culvert_job_condition{namespace="bank",streamjob="good",condition="RulesMatch"}', values: 0x30 1x60}
    alert_rule_test:
      - {eval_time: 59m, alertname: CulvertRuleNeverMatches}
      - eval_time: 61m
        alertname: CulvertRuleNeverMatches
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "A rule of bank/bad has never matched, so it may protect nothing."}
  - interval: 1m
    input_series:
      - {series: 'culvert_rule_records_total{namespace="bank",streamjob="bad",masking_rule="pii",rule="card"}', values: 0+1000x900}
      - {series: 'culvert_rule_records_total{namespace="bank",streamjob="good",masking_rule="pii",rule="card"}', values: 0+1000x900}
      - {series: 'culvert_rule_matches_total{namespace="bank",streamjob="bad",masking_rule="pii",rule="card"}', values: 0+60x60 3600x839}
      - {series: 'culvert_rule_matches_total{namespace="bank",streamjob="good",masking_rule="pii",rule="card"}', values: 0+1x60 60x839}
    alert_rule_test:
      - {eval_time: 75m, alertname: CulvertRuleStoppedMatching}
      - eval_time: 14h
        alertname: CulvertRuleStoppedMatching
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bank, streamjob: bad, masking_rule: pii, rule: card}
            exp_annotations: {summary: "The rule card of bank/bad has stopped matching. A field may have been renamed."}
  - interval: 1m
    input_series:
      - {series: 'culvert_stalled_partitions{namespace="bank",streamjob="bad"}', values: 1x60}
      - {series: 'culvert_stalled_partitions{namespace="bank",streamjob="good"}', values: 2x5 1x55}
      - {series: 'culvert_paused_partitions{namespace="bank",streamjob="bad"}', values: 0x60}
      - {series: 'culvert_paused_partitions{namespace="bank",streamjob="good"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: CulvertPartitionStalled}
      - eval_time: 11m
        alertname: CulvertPartitionStalled
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "A partition of bank/bad has lag and does not move."}
  - interval: 1m
    input_series:
      - {series: 'culvert_lag_offsets{namespace="bank",streamjob="bad"}', values: 20000+1000x60}
      - {series: 'culvert_lag_offsets{namespace="bank",streamjob="good"}', values: 900000-1000x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: CulvertLagGrowing}
      - eval_time: 20m
        alertname: CulvertLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad falls further behind."}
  - interval: 1m
    input_series:
      - {series: 'culvert_watermark_timestamp_seconds{namespace="bank",streamjob="good"}', values: 100+60x60}
      - {series: 'culvert_windowed{namespace="bank",streamjob="bad"}', values: 1x60}
      - {series: 'culvert_windowed{namespace="bank",streamjob="good"}', values: 1x60}
      - {series: 'culvert_records_in_total{namespace="bank",streamjob="bad",stage="0-source"}', values: 0+50x60}
      - {series: 'culvert_records_in_total{namespace="bank",streamjob="good",stage="0-source"}', values: 0+50x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: CulvertWatermarkStuck}
      - eval_time: 15m
        alertname: CulvertWatermarkStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad reads records, but its windows do not close."}
  - interval: 1m
    input_series:
      - {series: 'culvert_records_invalid_total{namespace="bank",streamjob="bad"}', values: _x16 500x40}
      - {series: 'culvert_records_invalid_total{namespace="bank",streamjob="good"}', values: 3x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: CulvertInvalidRecords}
      - eval_time: 18m
        alertname: CulvertInvalidRecords
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad has set records aside. See its dead-letter topic."}
  - interval: 1m
    input_series:
      - {series: 'culvert_checkpoint_failing_shards{namespace="bank",streamjob="bad"}', values: 1x60}
      - {series: 'culvert_checkpoint_failing_shards{namespace="bank",streamjob="good"}', values: 1 0x11 1 0x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: CulvertCheckpointsFailing}
      - eval_time: 25m
        alertname: CulvertCheckpointsFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "Checkpoints of bank/bad keep failing, and its shuffle topics grow."}
  - interval: 1m
    input_series:
      - {series: 'culvert_key_created_timestamp_seconds{namespace="bank",streamjob="bad"}', values: 0x90}
      - {series: 'culvert_key_created_timestamp_seconds{namespace="bank",streamjob="good"}', values: 0x90}
      - {series: 'culvert_key_rotation_period_seconds{namespace="bank",streamjob="bad"}', values: 600x90}
      - {series: 'culvert_key_rotation_period_seconds{namespace="bank",streamjob="good"}', values: 86400x90}
    alert_rule_test:
      - {eval_time: 65m, alertname: CulvertKeyOverdue}
      - eval_time: 75m
        alertname: CulvertKeyOverdue
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "The data key of bank/bad should have been replaced."}
  - interval: 1m
    input_series:
      - {series: 'culvert_operator_leader{pod="one"}', values: 1x10 0x50}
      - {series: 'culvert_operator_leader{pod="two"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: CulvertOperatorDown}
      - eval_time: 17m
        alertname: CulvertOperatorDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No operator leads. Jobs run on, but no change reaches them."}
  - interval: 1m
    input_series:
      - {series: 'culvert_lag_unknown{namespace="bank",streamjob="bad"}', values: 1x60}
      - {series: 'culvert_lag_unknown{namespace="bank",streamjob="good"}', values: 1 0x60}
    alert_rule_test:
      - {eval_time: 4m, alertname: CulvertLagUnknown}
      - eval_time: 6m
        alertname: CulvertLagUnknown
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, streamjob: bad}
            exp_annotations: {summary: "bank/bad cannot see its offsets. A partition may be offline."}
