# Written for Volcano, and run by Muster with `takeOver: [volcano]`.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: weather}
spec:
  weight: 3
  deserved: {nvidia.com/gpu: 8}
  capability: {nvidia.com/gpu: 16, cpu: 128}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: leaf-a}
spec:
  tier: 1
  tierName: leaf
  members:
    - {type: Node, selector: {labelMatch: {matchLabels: {example.com/rack: a}}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: leaf-b}
spec:
  tier: 1
  tierName: leaf
  members:
    - {type: Node, selector: {regexMatch: {pattern: "^b-[0-9]+$"}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: spine}
spec:
  tier: 2
  tierName: spine
  members:
    - {type: HyperNode, selector: {exactMatch: {name: leaf-a}}}
    - {type: HyperNode, selector: {exactMatch: {name: leaf-b}}}
---
# A driver and four solvers under one spine. The solvers are two pairs, each under one leaf.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: forecast}
spec:
  queue: weather
  minMember: 5
  minTaskMember: {driver: 1, solver: 4}
  minResources: {nvidia.com/gpu: 8, cpu: 1}
  networkTopology: {mode: hard, highestTierAllowed: 2}
  subGroupPolicy:
    - name: solver
      labelSelector: {matchLabels: {volcano.sh/task-spec: solver}}
      matchLabelKeys: [example.com/hemisphere]
      subGroupSize: 2
      minSubGroups: 2
      networkTopology: {mode: hard, highestTierName: leaf}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels: {volcano.sh/task-spec: driver}
  annotations: {scheduling.k8s.io/group-name: forecast}
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - {name: drive, image: "ubuntu:24.04", resources: {requests: {cpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: north}
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {volcano.sh/task-spec: solver, example.com/hemisphere: north}
      annotations: {scheduling.k8s.io/group-name: forecast}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
        - {name: solve, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: south}
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {volcano.sh/task-spec: solver, example.com/hemisphere: south}
      annotations: {scheduling.k8s.io/group-name: forecast}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
        - {name: solve, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 2}}}
---
# 10,240 MiB of one card, as a vGPU. Muster's webhook rewrites the request.
apiVersion: v1
kind: Pod
metadata:
  name: radar
  annotations: {scheduling.volcano.sh/queue-name: weather}
spec:
  schedulerName: volcano
  containers:
    - name: serve
      image: ubuntu:24.04
      resources:
        limits: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 10240}
---
# The same in HAMi's names.
apiVersion: v1
kind: Pod
metadata:
  name: satellite
  annotations: {scheduling.volcano.sh/queue-name: weather}
spec:
  schedulerName: volcano
  containers:
    - name: serve
      image: ubuntu:24.04
      resources:
        limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 10240}
