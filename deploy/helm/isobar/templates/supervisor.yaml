{{- $supervisor := dict "root" . "component" "supervisor" -}}
{{- $secondsToExit := 5 -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "isobar.metadata" $supervisor | nindent 2 }}
spec:
  # No values give `replicas`. If Helm owned that field, an upgrade would reset the count or conflict with
  # nimbus, and dropping the field later would cut the count to 1.
  serviceName: {{ include "isobar.name" $supervisor }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "isobar.selector" $supervisor | nindent 6 }}
  template:
    metadata:
      {{- include "isobar.podMetadata" $supervisor | nindent 6 }}
    spec:
      {{- include "isobar.pod" $supervisor | nindent 6 }}
      automountServiceAccountToken: false
      # The pod's pause process is then PID 1, and reaps orphans. SIGTERM still goes to the supervisor alone.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ int .Values.supervisor.terminationGracePeriodSeconds }}
      containers:
        - name: supervisor
          command: [isobar, supervisor]
          args:
            {{- include "isobar.sharedArguments" . | nindent 12 }}
            - --name=$(POD_NAME)
            - --slots={{ int .Values.supervisor.slots }}
            - --listen=0.0.0.0
            - --metrics=0.0.0.0:8472
            {{- /* An address works at once, while DNS lags behind a new pod. But a certificate holds only names. */}}
            {{- if .Values.tlsSecret }}
            - --advertise=$(POD_NAME).{{ include "isobar.domain" $supervisor }}
            {{- else }}
            - --advertise=$(POD_IP)
            {{- end }}
            - --grace-period={{ sub .Values.supervisor.terminationGracePeriodSeconds $secondsToExit }}s
          ports:
            - {name: http, containerPort: 8472}
          {{- include "isobar.container" $supervisor | nindent 10 }}
