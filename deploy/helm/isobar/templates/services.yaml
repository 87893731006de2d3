{{- $nimbus := dict "root" . "component" "nimbus" -}}
# For clients. A standby redirects them to the leader's own name.
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "isobar.labels" (dict "root" . "component" "api") | nindent 4 }}
spec:
  selector:
    {{- include "isobar.selector" $nimbus | nindent 4 }}
  ports:
    - {name: http, port: 8470, targetPort: http, appProtocol: {{ include "isobar.scheme" . }}}
{{- range $component, $port := dict "nimbus" 8470 "supervisor" 8472 }}
{{- $own := dict "root" $ "component" $component }}
---
# Gives each pod a name, which must also resolve while the pod starts and while it drains.
apiVersion: v1
kind: Service
metadata:
  {{- include "isobar.metadata" $own | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "isobar.selector" $own | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http, appProtocol: {{ include "isobar.scheme" $ }}}
{{- end }}
