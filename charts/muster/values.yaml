# Muster's settings, written to the ConfigMap and applied without a restart. Every key has a
# default; docs/operations.md lists them.
config: {}

image:
  # Build the image from the Dockerfile, push it where your nodes can pull it, and name it here.
  repository: muster
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For Muster's own image, as in a pod: [{name: my-secret}].
imagePullSecrets: []

# One replica schedules; the others stand by.
replicas: 2

# No CPU limit: a throttled leader is late to renew its lease.
resources:
  requests: {cpu: 200m, memory: 256Mi}
  limits: {memory: 1Gi}

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podDisruptionBudget:
  enabled: true

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Some clusters, GKE among them, admit system-node-critical pods outside kube-system only under a
# quota for that class. Holder pods are such pods, one for each shared card.
criticalPodQuota:
  enabled: false
  pods: 10000

# This version has no webhook, so neither value changes what is installed.
webhook:
  enabled: true
