# Muster's settings, written to the ConfigMap and applied without a restart. Every key has a
# default; docs/operations.md lists them. Muster's rights follow `takeOver` and `owners`.
config: {}

# For a further Muster in the cluster, in a namespace of its own: it has the nodes and queues labelled
# muster.sh/pool=NAME, and answers to schedulerName muster-NAME. See docs/pools.md.
pool: ""
# One release in a cluster has the CRDs and the users' roles. auto means the one without a pool.
installCRDs: auto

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

# Alert rules. Needs the Prometheus Operator's CRDs. See docs/monitoring.md.
prometheusRule:
  enabled: false
  labels: {}

# A dashboard, as a ConfigMap for Grafana's sidecar. See docs/monitoring.md.
grafanaDashboard:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

# The scheduler answers `muster explain` and the like, showing each user only the namespaces in
# which they may list pods. See docs/access.md.
queries:
  enabled: true
  # The pods' port, which the API server and the other replicas must be able to reach.
  port: 8443

# Some clusters, GKE among them, admit system-node-critical pods outside kube-system only under a
# quota for that class. Holder pods are such pods, one for each shared card.
criticalPodQuota:
  enabled: false
  pods: 10000

# Gives a sharing container its card and limits, hides cards from containers that have none, and
# refuses bad annotations. It also rewrites other schedulers' GPU requests, and holds back jobs and
# pods until they are admitted. It sees only pods that name `muster` or a scheduler in
# `config.takeOver`, and jobs and pods with a queue label.
webhook:
  enabled: true
  # While no replica answers, Ignore lets those in as they are, and Fail refuses them.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # The pods' port, which the API server must be able to reach.
  port: 9443
  # For a Muster that runs outside the cluster: https://HOST:PORT, in place of the Service.
  url: ""
  # Have cert-manager keep the certificate, instead of Muster.
  certManager:
    enabled: false
    # {name: my-ca, kind: ClusterIssuer}. Empty means an authority that the chart makes.
    issuerRef: {}

# Keeps users from choosing their own cards and admitting their own jobs, also while Muster is down.
admissionPolicy:
  enabled: true

# A DaemonSet that measures the pool's nodes, and keeps batch pods out of the services' way. What it
# does is set under `config.agent`. See docs/agent.md.
agent:
  enabled: false
  # Paths on the nodes.
  cgroupRoot: /sys/fs/cgroup
  stateDir: /run/muster-agent
  # It must exist. If this is empty, the agent gives no pod cores of its own.
  cpuManagerState: /var/lib/kubelet/cpu_manager_state
  # No CPU limit: the agent must not be throttled when the node is busiest.
  resources:
    requests: {cpu: 50m, memory: 100Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  podAnnotations: {}
  # Root owns the cgroup files. AppArmor and SELinux would keep it from them, or from signalling.
  securityContext:
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL], add: [KILL]}
    seccompProfile: {type: RuntimeDefault}
    appArmorProfile: {type: Unconfined}
    seLinuxOptions: {type: spc_t}
