# Prometheus alert rules for Triagewatch. They assume a scrape job named triagewatch.
groups:
  - name: triagewatch-safety
    rules:
      - alert: TriageModelHasDrifted
        expr: max by (kind) (triagewatch_open_incidents) > 0
        labels: { severity: page }
        annotations:
          summary: >-
            {{ if eq $labels.kind "test" }}TEST from triagewatch test-alert. Nothing is wrong.
            {{- else }}The model no longer fits the clinicians' labels, or breaks its limit. Open the console.
            {{- end }}
      - alert: TriageModelIsSuspended
        expr: >-
          max(triagewatch_models{status="suspended"} or triagewatch_answer{answer="suspended"}) > 0
        labels: { severity: page }
        annotations:
          summary: Every referral goes to manual triage until a model is approved.
      - alert: TriageFeedIsSilent
        # For a department that never closes. Allow a clinic its weekend.
        expr: time() - max(triagewatch_newest_referral_timestamp_seconds) > 4 * 3600
        for: 5m
        labels: { severity: page }
        annotations:
          summary: No new referral has had a prediction for four hours. Check the EHR's feed.
      - alert: TriageMonitorCannotTell
        # A new model has too few outcomes at first. The rule after this one tells of that.
        expr: max by (cause) (triagewatch_answer_reasons{answer="cannot_tell", cause!="few_outcomes"}) > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: The monitor could not see a change in the model. triagewatch status says why.
      - alert: TriageAnswerIsNotYes
        expr: max by (answer, cause) (triagewatch_answer_reasons{answer!="yes"}) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: The model cannot be relied on as usual. triagewatch status says why.
      - alert: TriageUnderTriageIsHigh
        # On fewer outcomes, chance alone could open this gap.
        expr: >-
          triagewatch_under_triage - triagewatch_expected_under_triage > 0.05
          and triagewatch_recent_outcomes >= 400
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Clinicians mark more referrals as more urgent than the model expects.
      - alert: TriageCandidateIsWaiting
        expr: max(triagewatch_models{status="candidate"}) > 0
        for: 1d
        labels: { severity: ticket }
        annotations:
          summary: A new model has waited a day for approval.

  - name: triagewatch-services
    rules:
      - alert: TriagewatchIsDown
        expr: up{job="triagewatch"} == 0 or triagewatch_ready == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: A service is stopped, stalled or waiting for a server. Run triagewatch doctor.
      - alert: TriagewatchIsBehind
        expr: min_over_time(triagewatch_lag[10m]) > 100
        labels: { severity: ticket }
        annotations:
          summary: A service has been behind for ten minutes.
      - alert: TriagePredictionsAreSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (le) (rate(triagewatch_prediction_latency_seconds_bucket[10m]))) > 10
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Referrals wait over ten seconds for a prediction.
      - alert: TriageRecordsAreUnusable
        expr: increase(triagewatch_dead_letters_total[1h]) > 0
        labels: { severity: ticket }
        annotations:
          summary: A referral may have no prediction. Run triagewatch dead-letters list.
      - alert: TriageAlertsAreUndelivered
        expr: triagewatch_alerts_undelivered > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: Triagewatch's own alerts are not reaching people. Run triagewatch doctor.
      - alert: TriageRetrainingHasFailed
        expr: triagewatch_retraining{state="failed"} == 1
        labels: { severity: ticket }
        annotations:
          summary: triagewatch status says why.
      - alert: TriagewatchDiskIsLow
        expr: triagewatch_disk_free_bytes < 2e9
        labels: { severity: ticket }
        annotations:
          summary: The home folder has too little room for retraining.
