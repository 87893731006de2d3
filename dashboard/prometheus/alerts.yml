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
        expr: isobar_job_health{verdict="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} has failed."
          description: "`isobar status {{ $labels.job_name }}` says why. `isobar update` starts it again."

      # The server has already waited for a minute before it gives this verdict.
      - alert: IsobarJobStalled
        expr: isobar_job_health{verdict="stalled"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} is down or stuck, or its watermark stands still."
          description: "`isobar status {{ $labels.job_name }}` names the component, the cause and the cure."

      # A job that keeps restarting is ok for moments in between, so this goes by the share of the time.
      - alert: IsobarJobDegraded
        expr: avg_over_time(isobar_job_health{verdict="degraded"}[5m]) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} is degraded {{ $value | humanizePercentage }} of the time."
          description: >-
            It restarts, waits for a service, misses its objective or gives up accuracy.
            `isobar status {{ $labels.job_name }}` says which.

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
