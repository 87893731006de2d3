{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels := include "isobar.labels" (dict "root" . "component" "metrics") | fromYaml }}
    {{- merge $labels (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  # Not the clients' service, or each nimbus would be scraped twice.
  selector:
    matchLabels:
      app.kubernetes.io/name: isobar
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [nimbus, supervisor]}
  endpoints:
    - port: http
      path: /metrics
      scheme: {{ include "isobar.scheme" . }}
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ quote .Values.tokenSecret }}, key: token}
      {{- with .Values.tlsSecret }}
      # Prometheus connects to addresses, so it is told a name that every pod's certificate holds.
      tlsConfig:
        serverName: {{ include "isobar.clientHost" $ }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
{{- end }}
