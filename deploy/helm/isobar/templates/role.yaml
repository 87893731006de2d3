{{- if .Values.supervisor.autoscaling.enabled -}}
{{- $nimbus := dict "root" . "component" "nimbus" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "isobar.metadata" $nimbus | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [statefulsets/scale]
    resourceNames: [{{ include "isobar.name" (dict "root" . "component" "supervisor") }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "isobar.metadata" $nimbus | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "isobar.name" $nimbus }}
subjects:
  - kind: ServiceAccount
    name: {{ include "isobar.name" $nimbus }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
