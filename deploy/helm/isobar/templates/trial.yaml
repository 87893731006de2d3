{{- /* ZooKeeper and the state store for a trial. `user` is the one that the image makes for its server. */ -}}
{{- if .Values.trial.enabled }}
{{- $zookeeper := dict "component" "zookeeper" "image" .Values.trial.zookeeperImage "user" 1000 "port" 2181 }}
{{- $_ := set $zookeeper "folders" (list "data" "datalog") }}
{{- $store := dict "component" "store" "image" .Values.trial.stateStoreImage "user" 999 "port" 6379 }}
{{- $_ := set $store "folders" (list "data") }}
{{- $_ := set $store "args" (list "valkey-server" "--save" "") }}
{{- range $server := list $zookeeper $store }}
{{- $own := dict "root" $ "component" $server.component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "isobar.metadata" $own | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "isobar.selector" $own | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "isobar.selector" $own | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- include "isobar.podSecurity" $server.user | nindent 8 }}
      containers:
        - name: {{ $server.component }}
          image: {{ quote $server.image }}
          {{- with $server.args }}
          args: {{ toJson . }}
          {{- end }}
          ports:
            - {name: client, containerPort: {{ $server.port }}}
          readinessProbe:
            tcpSocket: {port: client}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            {{- include "isobar.containerSecurity" . | nindent 12 }}
          volumeMounts:
            {{- range $server.folders }}
            - {name: {{ . }}, mountPath: /{{ . }}}
            {{- end }}
      volumes:
        {{- range $server.folders }}
        - {name: {{ . }}, emptyDir: {}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "isobar.metadata" $own | nindent 2 }}
spec:
  selector:
    {{- include "isobar.selector" $own | nindent 4 }}
  ports:
    - {name: client, port: {{ $server.port }}, targetPort: client}
---
# It has no password, so only this release's pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "isobar.metadata" $own | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "isobar.selector" $own | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: isobar
              app.kubernetes.io/instance: {{ quote $.Release.Name }}
      ports: [{port: client}]
{{- end }}
{{- end }}
