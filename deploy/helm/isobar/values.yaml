# docs/guides/kubernetes.md says how to use these.

image:
  # Required. An image built from the Dockerfile, such as registry.example.com/isobar.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of secrets for the registry.
  pullSecrets: []

# Required. A secret whose key `token` has the token.
tokenSecret: ""
# A secret with tls.crt, tls.key and ca.crt, which turns TLS on.
tlsSecret: ""

# ZooKeeper's servers, as HOST:PORT,… and perhaps a root path. Required, unless trial.enabled is set.
zookeeper: ""
# A Valkey or Redis, as redis://HOST:PORT or rediss://HOST:PORT. Without one, workers send state directly.
stateStore: ""

# One of the two is required.
checkpoints:
  # As s3://BUCKET/PREFIX.
  url: ""
  # A volume claim that every pod can write to.
  claim: ""

# A volume claim that every pod can write to, for jobs' files. It is mounted at /data, where their paths start.
dataClaim: ""
# What jobs may use besides /data, such as s3://lake/events.
allowPaths: []
# The programs that jobs may start.
allowPrograms: []

# Variables for every process, such as AWS_REGION.
env: {}
# Secrets whose keys all become variables, such as ISOBAR_ZOOKEEPER_AUTH, ISOBAR_STATE_STORE_PASSWORD and AWS keys.
envSecrets: []
# For both service accounts, such as to give them a cloud role for the bucket.
serviceAccountAnnotations: {}

nimbus:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

supervisor:
  # Nimbus keeps the count within these bounds. Make them equal for a fixed count.
  # Without it, nimbus has no access to Kubernetes, and the count is yours to set with `kubectl scale`.
  autoscaling:
    enabled: true
    minReplicas: 1
    maxReplicas: 8
  # The most workers in one pod.
  slots: 4
  # A pod that is told to stop has all but 5 s of this to move its work away.
  terminationGracePeriodSeconds: 60
  # A supervisor offers its limits to the cluster, so both are required.
  resources:
    limits: {cpu: 2, memory: 4Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# One ZooKeeper and one Valkey, with no passwords and no lasting storage.
trial:
  enabled: false
  zookeeperImage: zookeeper:3.9
  stateStoreImage: valkey/valkey:8
