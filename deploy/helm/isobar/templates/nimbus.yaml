{{- $nimbus := dict "root" . "component" "nimbus" -}}
{{- $supervisor := dict "root" . "component" "supervisor" -}}
{{- $autoscaling := .Values.supervisor.autoscaling -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "isobar.metadata" $nimbus | nindent 2 }}
spec:
  replicas: {{ int .Values.nimbus.replicas }}
  serviceName: {{ include "isobar.name" $nimbus }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "isobar.selector" $nimbus | nindent 6 }}
  template:
    metadata:
      {{- include "isobar.podMetadata" $nimbus | nindent 6 }}
    spec:
      {{- include "isobar.pod" $nimbus | nindent 6 }}
      automountServiceAccountToken: {{ $autoscaling.enabled }}
      # A standby is of most use on another node.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "isobar.selector" $nimbus | nindent 14 }}
      containers:
        - name: nimbus
          command: [isobar, nimbus]
          args:
            {{- include "isobar.sharedArguments" . | nindent 12 }}
            - --listen=0.0.0.0:8470
            - --control-port=8471
            - --advertise=$(POD_NAME).{{ include "isobar.domain" $nimbus }}
            - {{ printf "--checkpoints=%s" (.Values.checkpoints.url | default "/state") | quote }}
            {{- with include "isobar.stateStore" . }}
            - {{ printf "--state-store=%s" . | quote }}
            {{- end }}
            - --allow-path=/data
            {{- range .Values.allowPaths }}
            - {{ printf "--allow-path=%s" . | quote }}
            {{- end }}
            {{- range .Values.allowPrograms }}
            - {{ printf "--allow-program=%s" . | quote }}
            {{- end }}
            {{- if $autoscaling.enabled }}
            - --scale-supervisors={{ .Release.Namespace }}/{{ include "isobar.name" $supervisor }}
            - --min-supervisors={{ int $autoscaling.minReplicas }}
            - --max-supervisors={{ int $autoscaling.maxReplicas }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8470}
            - {name: control, containerPort: 8471}
          {{- include "isobar.container" $nimbus | nindent 10 }}
