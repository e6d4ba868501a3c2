groups:
  - name: envelope-operator
    rules:
      - alert: EnvelopeOperatorHasNoLeader
        expr: absent(envelope_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica of the operator acts, so no run starts and no alert is sent."}
      - alert: EnvelopeReconcilingFails
        expr: sum(rate(envelope_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The operator keeps failing on some resource. Its log names it."}
      - alert: EnvelopePipelineFailed
        expr: envelope_pipeline_phase{phase=~"Failed|Blocked|Invalid"} == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline_namespace }}/{{ $labels.pipeline }} is {{ $labels.phase }}."}
      - alert: EnvelopeScheduleIsLate
        expr: time() - envelope_pipeline_next_run_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations: {summary: "A run of {{ $labels.pipeline_namespace }}/{{ $labels.pipeline }} is an hour overdue."}
      - alert: EnvelopePipelineIsInTrouble
        expr: envelope_pipeline_trouble{kind!="Invalid"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline_namespace }}/{{ $labels.pipeline }} has the trouble {{ $labels.kind }}."}
      - alert: EnvelopeAlertIsNotDelivered
        expr: envelope_target_pending_alerts > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline_namespace }}/{{ $labels.target }} cannot reach its mail or webhook."}
