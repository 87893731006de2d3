{{- /* Refuses the mistakes that values.schema.json cannot see or cannot explain. It renders nothing. */ -}}
{{- $faults := list }}

{{- /* A StatefulSet's name must leave 11 of a label's 63 characters for a hash, and ours ends in "-supervisor". */}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,40}$" .Release.Name) }}
{{- $faults = append $faults "Choose a release name of up to 41 letters, digits and hyphens that starts with a letter." }}
{{- end }}

{{- with .Values }}
{{- if not .image.repository }}
{{- $faults = append $faults "Set image.repository to an image that you built from isobar's Dockerfile." }}
{{- end }}

{{- if not .tokenSecret }}
{{- $faults = append $faults "Set tokenSecret to the name of a secret whose key `token` has a long random word." }}
{{- end }}

{{- if and .trial.enabled (or .zookeeper .stateStore) }}
{{- $faults = append $faults "Unset zookeeper and stateStore, or else trial.enabled, which brings its own." }}
{{- end }}

{{- if not (or .trial.enabled .zookeeper) }}
{{- $faults = append $faults "Set zookeeper to HOST:PORT, or set trial.enabled=true to bring one up." }}
{{- end }}

{{- if contains "@" (.stateStore | default "") }}
{{- $faults = append $faults "Take the password out of stateStore, and put it in one of envSecrets as ISOBAR_STATE_STORE_PASSWORD." }}
{{- end }}

{{- if eq (empty .checkpoints.url) (empty .checkpoints.claim) }}
{{- $faults = append $faults "Set either checkpoints.url to s3://BUCKET/PREFIX, or checkpoints.claim to a ReadWriteMany volume claim." }}
{{- end }}

{{- if and .dataClaim (eq .dataClaim (.checkpoints.claim | default "")) }}
{{- $faults = append $faults "Give dataClaim another claim than checkpoints.claim, or jobs could read and overwrite the checkpoints." }}
{{- end }}

{{- if gt (int .supervisor.autoscaling.minReplicas) (int .supervisor.autoscaling.maxReplicas) }}
{{- $faults = append $faults "Raise supervisor.autoscaling.maxReplicas to at least minReplicas." }}
{{- end }}

{{- range $name := list "POD_NAME" "POD_IP" "ISOBAR_SERVER" "ISOBAR_TOKEN" "ISOBAR_TOKEN_FILE" "ISOBAR_TLS_CA" }}
{{- if hasKey ($.Values.env | default dict) $name }}
{{- $faults = append $faults (printf "Take %s out of env: the chart sets the addresses, the token and TLS." $name) }}
{{- end }}
{{- end }}

{{- if and .serviceMonitor.enabled (not ($.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}
{{- $faults = append $faults "Install the Prometheus Operator, or unset serviceMonitor.enabled. For `helm template`, add --api-versions monitoring.coreos.com/v1." }}
{{- end }}
{{- end }}

{{- if $faults }}
{{- fail (printf "\n%s" (join "\n" $faults)) }}
{{- end }}
