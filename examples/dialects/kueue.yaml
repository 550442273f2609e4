# Written for Kueue, and run by Muster with `takeOver: [kueue]`.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: racks}
spec:
  levels:
    - nodeLabel: topology.kubernetes.io/zone
    - nodeLabel: example.com/rack
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  topologyName: racks
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: biology}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}
---
# It has 4 GPUs of its own, lends 2 of them, and may borrow 4 more.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: proteins}
spec:
  cohortName: biology
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 4, borrowingLimit: 4, lendingLimit: 2}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: folding}
spec: {clusterQueue: proteins}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: deadline}
value: 1000
---
# Muster admits it to one rack, and kube-scheduler binds its pods there.
apiVersion: batch/v1
kind: Job
metadata:
  name: fold
  labels:
    kueue.x-k8s.io/queue-name: folding
    kueue.x-k8s.io/priority-class: deadline
spec:
  suspend: true
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec:
      restartPolicy: Never
      containers:
        - name: fold
          image: ubuntu:24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 3}
