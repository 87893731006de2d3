{{/* What the pods of nimbuses and supervisors share. */}}

{{- define "isobar.podMetadata" -}}
labels:
  {{- include "isobar.selector" . | nindent 2 }}
{{- with (get .root.Values .component).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the user's number. With the next template, it meets the "restricted" Pod Security Standard. */}}
{{- define "isobar.podSecurity" -}}
runAsNonRoot: true
runAsUser: {{ . }}
runAsGroup: {{ . }}
fsGroup: {{ . }}
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "isobar.containerSecurity" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{- define "isobar.pod" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .component -}}
serviceAccountName: {{ include "isobar.name" . }}
enableServiceLinks: false
securityContext:
  {{- include "isobar.podSecurity" 847 | nindent 2 }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with pick $own "nodeSelector" "tolerations" "affinity" }}
{{ toYaml . }}
{{- end }}
volumes:
  - name: tmp
    emptyDir: {}
  - name: token
    secret:
      secretName: {{ quote $values.tokenSecret }}
      defaultMode: 0440
      items: [{key: token, path: token}]
  {{- with $values.tlsSecret }}
  - name: tls
    secret:
      secretName: {{ quote . }}
      defaultMode: 0440
  {{- end }}
  {{- with $values.checkpoints.claim }}
  - name: state
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
  {{- with $values.dataClaim }}
  - name: data
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
{{- end }}

{{- define "isobar.sharedArguments" -}}
- {{ printf "--zookeeper=%s" (include "isobar.zookeeper" .) | quote }}
{{- if .Values.tlsSecret }}
- --tls-cert=/etc/isobar/tls/tls.crt
- --tls-key=/etc/isobar/tls/tls.key
{{- end }}
{{- end }}

{{- define "isobar.container" -}}
{{- $values := .root.Values -}}
{{- $scheme := include "isobar.scheme" .root -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
workingDir: /data
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - name: ISOBAR_TOKEN_FILE
    value: /etc/isobar/token/token
  # For client commands under `kubectl exec`.
  - name: ISOBAR_SERVER
    value: {{ $scheme }}://{{ include "isobar.clientHost" .root }}:8470
  {{- if $values.tlsSecret }}
  - name: ISOBAR_TLS_CA
    value: /etc/isobar/tls/ca.crt
  {{- end }}
  {{- range $name, $value := $values.env }}
  - name: {{ quote $name }}
    value: {{ quote $value }}
  {{- end }}
{{- with $values.envSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- with (get $values .component).resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  {{- include "isobar.containerSecurity" . | nindent 2 }}
  readOnlyRootFilesystem: true
# Nimbus tries the state store and the bucket before it answers, which is slow if they are away.
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ upper $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
volumeMounts:
  # State that outgrows memory spills here.
  - {name: tmp, mountPath: /tmp}
  - {name: token, mountPath: /etc/isobar/token, readOnly: true}
  {{- if $values.tlsSecret }}
  - {name: tls, mountPath: /etc/isobar/tls, readOnly: true}
  {{- end }}
  {{- if $values.checkpoints.claim }}
  - {name: state, mountPath: /state}
  {{- end }}
  {{- if $values.dataClaim }}
  - {name: data, mountPath: /data}
  {{- end }}
{{- end }}
