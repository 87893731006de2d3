{{/* Labels and addresses. A template that takes a `component` is called with (dict "root" $ "component" NAME). */}}

{{- define "isobar.selector" -}}
app.kubernetes.io/name: isobar
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "isobar.labels" -}}
{{ include "isobar.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ .root.Chart.Name }}-{{ .root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* A component's objects are all called RELEASE-COMPONENT. */}}
{{- define "isobar.name" -}}
{{ .root.Release.Name }}-{{ .component }}
{{- end }}

{{- define "isobar.metadata" -}}
name: {{ include "isobar.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "isobar.labels" . | nindent 2 }}
{{- end }}

{{/* A component's service. Each pod of a StatefulSet has a name beneath it. */}}
{{- define "isobar.domain" -}}
{{ include "isobar.name" . }}.{{ .root.Release.Namespace }}.svc
{{- end }}

{{- define "isobar.clientHost" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "isobar.scheme" -}}
{{ if .Values.tlsSecret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "isobar.zookeeper" -}}
{{- if .Values.trial.enabled -}}
{{ include "isobar.domain" (dict "root" . "component" "zookeeper") }}:2181
{{- else -}}
{{ .Values.zookeeper }}
{{- end -}}
{{- end }}

{{- define "isobar.stateStore" -}}
{{- if .Values.trial.enabled -}}
redis://{{ include "isobar.domain" (dict "root" . "component" "store") }}:6379
{{- else -}}
{{ .Values.stateStore | default "" }}
{{- end -}}
{{- end }}
