{{- range $component := list "nimbus" "supervisor" }}
{{- $own := dict "root" $ "component" $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "isobar.metadata" $own | nindent 2 }}
spec:
  maxUnavailable: 1
  # No pod is ready while ZooKeeper is away, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "isobar.selector" $own | nindent 6 }}
{{- end }}
