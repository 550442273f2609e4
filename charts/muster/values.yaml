# docs/reference/values.md is made from this file: the comment above a key is its description.

# Muster's settings, which docs/reference/settings.md lists. They are written to the ConfigMap and
# applied without a restart. The chart derives Muster's rights from them.
config: {}

# The name of a further Muster in the cluster, which needs a namespace of its own. It has the nodes
# and queues labelled `muster.sh/pool=NAME`, and answers to `schedulerName: muster-NAME`.
pool: ""
# Whether this release has the CRDs and the users' roles, as one release in a cluster must. `auto`
# means yes, unless it has a `pool`.
installCRDs: auto

# Muster gets the rights of a feature only while that is on. Work that needs one which is off waits, and
# it or Muster's log names the right that is lacking. docs/security.md lists the rights.
features:
  # Queueing suspended jobs and gated pods, for which Muster may patch pods and jobs. Turn it off only
  # once no such work is left.
  admission: true
  # Sharing cards, for which Muster may create holder pods in its own namespace.
  shares: true
  # Binding claims that wait for their first consumer, for which Muster may patch volumes and claims.
  volumes: true
  # Allocating devices through DRA, for which Muster may write ResourceClaims.
  devices: true
  # Reading and suspending other projects' jobs, such as JobSets, Kubeflow's and Ray's. With this off,
  # a row in `config.owners` grants a single kind.
  operators: true
  # Reading other schedulers' PodGroups and topologies, and Kubernetes' own.
  dialects: true

image:
  # No image is published. Build the Dockerfile, push it where your nodes can pull it, and name it here.
  repository: muster
  # Empty means the chart's appVersion.
  tag: ""
  # As in a container.
  pullPolicy: IfNotPresent
# For Muster's own image, as in a pod: `[{name: my-secret}]`. Holders have a setting of their own.
imagePullSecrets: []

# One replica schedules, and the others stand by. They prefer different nodes.
replicas: 2

# Set no CPU limit: a throttled leader is late to renew its lease.
resources:
  requests: {cpu: 200m, memory: 256Mi}
  limits: {memory: 1Gi}

# The PriorityClass of Muster's own pods.
priorityClassName: ""
# The node selector of Muster's own pods.
nodeSelector: {}
# The tolerations of Muster's own pods.
tolerations: []
# The affinity of Muster's own pods.
affinity: {}
# Further annotations for Muster's own pods.
podAnnotations: {}
# Further labels for Muster's own pods.
podLabels: {}

# The container also has a read-only root and no capabilities, so the pods meet the `restricted` Pod
# Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podDisruptionBudget:
  # Whether a budget lets only one replica be evicted at a time.
  enabled: true

serviceMonitor:
  # Whether to make a ServiceMonitor. It needs the Prometheus Operator's CRDs.
  enabled: false
  # How often each replica is scraped.
  interval: 30s
  # For a Prometheus that selects its monitors by label.
  labels: {}

prometheusRule:
  # Whether to make alert rules for this release. They need the Prometheus Operator's CRDs.
  enabled: false
  # For a Prometheus that selects its rules by label.
  labels: {}

grafanaDashboard:
  # Whether to make a dashboard, as a ConfigMap for Grafana's sidecar.
  enabled: false
  # For a sidecar that looks only in its own namespace. Empty means the release's.
  namespace: ""
  # The label that the sidecar looks for.
  labels: {grafana_dashboard: "1"}
  # Such as the one from which the sidecar takes a folder.
  annotations: {}

queries:
  # Whether the scheduler answers `muster explain` and the like, showing each user only the namespaces
  # in which they may list pods. Without it, only those who may read the whole cluster get answers.
  enabled: true
  # The pods' port, which the API server and the other replicas must be able to reach.
  port: 8443

criticalPodQuota:
  # Whether to make a ResourceQuota for `system-node-critical` pods, such as holders. Some clusters,
  # GKE among them, admit those outside kube-system only under such a quota.
  enabled: false
  # How many it allows. There is one holder for each shared card.
  pods: 10000

webhook:
  # Whether Muster serves its webhooks. They give a sharing container its card and limits, hide cards
  # from containers that have none, refuse bad annotations, rewrite other schedulers' GPU requests,
  # apply profiles, label work with its submitter, and hold back jobs and pods until they are admitted.
  enabled: true
  # While no replica answers, `Ignore` lets Muster's work in as it is, and `Fail` refuses it.
  failurePolicy: Ignore
  # How long the API server waits for an answer.
  timeoutSeconds: 5
  # The pods' port, which the API server must be able to reach.
  port: 9443
  # For a Muster that runs outside the cluster: `https://HOST:PORT`, in place of the Service.
  url: ""
  certManager:
    # Whether cert-manager keeps the certificate, instead of Muster.
    enabled: false
    # Such as `{name: my-ca, kind: ClusterIssuer}`. The issuer must put its authority in `ca.crt`.
    # Empty means an authority that the chart makes.
    issuerRef: {}

admissionPolicy:
  # Keeps users from choosing their own cards, admitting their own work and using another's name, also
  # while Muster is down.
  enabled: true
  requireQueue:
    # Whether to refuse every pod that asks for devices and is neither bound nor admitted by Muster.
    # Without it, a pod for another scheduler can take GPUs that no queue is charged for.
    enabled: false
    # How the names of those devices' resources begin. Any resource claim counts too.
    resources: [nvidia.com/]
    # Where pods may have devices without a queue, such as the GPU Operator's. Muster's own is exempt too.
    exemptNamespaces: [kube-system]

agent:
  # Whether to run the node agent on the pool's Linux nodes. It measures them, and keeps batch pods out
  # of the services' way. What it does is set under `config.agent`.
  enabled: false
  # Where the nodes have their cgroups.
  cgroupRoot: /sys/fs/cgroup
  # The nodes' folder for what must outlive the agent.
  stateDir: /run/muster-agent
  # The kubelet's file of that name, which must exist. If this is empty, no pod gets cores of its own.
  cpuManagerState: /var/lib/kubelet/cpu_manager_state
  # Set no CPU limit: the agent must not be throttled when the node is busiest.
  resources:
    requests: {cpu: 50m, memory: 100Mi}
    limits: {memory: 256Mi}
  # The PriorityClass of the agent's pods.
  priorityClassName: system-node-critical
  # Keeps the agent to some of the nodes.
  nodeSelector: {}
  # By default the agent tolerates every taint.
  tolerations: [{operator: Exists}]
  # Further annotations for the agent's pods.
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
