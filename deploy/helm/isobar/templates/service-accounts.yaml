{{- range $component := list "nimbus" "supervisor" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "isobar.metadata" (dict "root" $ "component" $component) | nindent 2 }}
  {{- with $.Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
