groups:
  - name: isobar
    rules:
      - alert: IsobarNoLeader
        expr: max by (job) (isobar_leader) == 0 or absent(isobar_leader)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No nimbus leads, or none can be scraped.
          description: Workers flow on, but nothing is checkpointed or restarted. Check ZooKeeper and each nimbus.

      - alert: IsobarJobFailed
        expr: isobar_job_state{state="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} has failed."
          description: "`isobar status {{ $labels.job_name }}` says why. `isobar update` starts it again."

      - alert: IsobarJobRecovering
        expr: avg_over_time(isobar_job_state{state="recovering"}[5m]) > 0.5
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} keeps restarting, or cannot start."
          description: "`isobar status {{ $labels.job_name }}` says why."

      - alert: IsobarObjectiveMissed
        expr: rate(isobar_job_missed_seconds_total[5m]) / rate(isobar_job_measured_seconds_total[5m]) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} misses its latency objective {{ $value | humanizePercentage }} of the time."
          description: Its page on the dashboard names the bottleneck, and says what would help.

      - alert: IsobarComponentInTrouble
        expr: isobar_component_troubled == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Something outside {{ $labels.job_name }} is failing its component {{ $labels.component }}."
          description: Its page on the dashboard has the message.

      - alert: IsobarAccuracyLowered
        expr: isobar_job_accuracy_ratio < 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} gives up accuracy to keep up."
          description: Raise its limits or add a supervisor, and the accuracy comes back by itself.

      - alert: IsobarCheckpointOld
        expr: time() - isobar_job_checkpoint_timestamp_seconds > 900
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} has had no checkpoint for {{ $value | humanizeDuration }}."
          description: Its output is not being committed, and a restart would replay all that time.

      - alert: IsobarRowsLeftOut
        expr: >-
          rate(isobar_job_late_rows_total[10m]) + rate(isobar_job_bad_rows_total[10m])
            > 0.01 * rate(isobar_job_rows_in_total[10m])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the rows of {{ $labels.job_name }} are late or cannot be read."
          description: Check its input, and the delay of its watermark.

      - alert: IsobarShortOfSupervisors
        expr: isobar_supervisors_needed > isobar_supervisors
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The jobs need {{ $value }} supervisors, and there are fewer.
          description: Add a machine.

      - alert: IsobarSupervisorCutOff
        expr: isobar_supervisor_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The supervisor at {{ $labels.instance }} cannot reach the leader.
          description: Its log says why.
