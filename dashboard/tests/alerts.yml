# For `promtool test rules`: each alert fires for what is ailing, and not for what is well.
rule_files: [../prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'isobar_leader{job="led", instance="a"}', values: 1x30 }
      - { series: 'isobar_leader{job="led", instance="b"}', values: 0x30 }
      - { series: 'isobar_leader{job="leaderless"}', values: 0x30 }
      - { series: 'isobar_job_health{job_name="well", verdict="ok"}', values: 1x27 0 1 1 }
      - { series: 'isobar_job_health{job_name="well", verdict="degraded"}', values: 0x27 1 0 0 }
      - { series: 'isobar_job_health{job_name="well", verdict="stalled"}', values: 0x30 }
      - { series: 'isobar_job_health{job_name="well", verdict="failed"}', values: 0x30 }
      - { series: 'isobar_job_health{job_name="failed", verdict="failed"}', values: 1x30 }
      - { series: 'isobar_job_health{job_name="stuck", verdict="stalled"}', values: 0x29 1 }
      - { series: 'isobar_job_health{job_name="looping", verdict="degraded"}', values: 1x26 0 1 1 1 }
      - { series: 'isobar_job_checkpoint_timestamp_seconds{job_name="well"}', values: 0+60x30 }
      - { series: 'isobar_job_checkpoint_timestamp_seconds{job_name="cut"}', values: 0x30 }
      - { series: 'isobar_job_rows_in_total{job_name="well"}', values: 0+1000x30 }
      - { series: 'isobar_job_late_rows_total{job_name="well"}', values: 0+1x30 }
      - { series: 'isobar_job_bad_rows_total{job_name="well"}', values: 0x30 }
      - { series: 'isobar_job_rows_in_total{job_name="lossy"}', values: 0+1000x30 }
      - { series: 'isobar_job_late_rows_total{job_name="lossy"}', values: 0+8x30 }
      - { series: 'isobar_job_bad_rows_total{job_name="lossy"}', values: 0+8x30 }
      - { series: 'isobar_supervisors{job="roomy"}', values: 3x30 }
      - { series: 'isobar_supervisors_needed{job="roomy"}', values: 3x30 }
      - { series: 'isobar_supervisors{job="short"}', values: 2x30 }
      - { series: 'isobar_supervisors_needed{job="short"}', values: 3x30 }
      - { series: 'isobar_supervisor_connected{instance="a"}', values: 1x30 }
      - { series: 'isobar_supervisor_connected{instance="b"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname, job, job_name, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { value: 1, labels: '{alertname="IsobarNoLeader", job="leaderless"}' }
          - { value: 1, labels: '{alertname="IsobarJobFailed", job_name="failed"}' }
          - { value: 1, labels: '{alertname="IsobarJobStalled", job_name="stuck"}' }
          - { value: 1, labels: '{alertname="IsobarJobDegraded", job_name="looping"}' }
          - { value: 1, labels: '{alertname="IsobarCheckpointOld", job_name="cut"}' }
          - { value: 1, labels: '{alertname="IsobarRowsLeftOut", job_name="lossy"}' }
          - { value: 1, labels: '{alertname="IsobarShortOfSupervisors", job="short"}' }
          - { value: 1, labels: '{alertname="IsobarSupervisorCutOff", instance="b"}' }
