# Written for KAI, and run by Muster with `takeOver: [kai]`.
# CPU is in millicores and memory in MB. -1 is unlimited, and a number that is left out is 0.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: labs}
spec:
  resources:
    gpu: {quota: 8, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: speech}
spec:
  parentQueue: labs
  resources:
    gpu: {quota: 4, limit: 12, overQuotaWeight: 2}
    cpu: {quota: 16000, limit: 64000, overQuotaWeight: 2}
    memory: {quota: 64000, limit: 256000, overQuotaWeight: 2}
---
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata: {name: hall}
spec:
  levels:
    - {nodeLabel: topology.kubernetes.io/zone, alias: zone}
    - {nodeLabel: example.com/rack, alias: rack}
---
# Both pods start together, in one rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: acoustic
  labels: {kai.scheduler/queue: speech}
  annotations:
    kai.scheduler/batch-min-member: "2"
    kai.scheduler/topology: hall
    kai.scheduler/topology-required-placement: rack
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - {name: train, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 2}}}
---
# One encoder and two decoders in one zone, with the decoders in one rack.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: transcribe}
spec:
  queue: speech
  preemptibility: non-preemptible
  topologyConstraint: {topology: hall, requiredTopologyLevel: zone}
  subGroups:
    - {name: encoder, minMember: 1}
    - name: decoders
      minMember: 2
      topologyConstraint: {topology: hall, requiredTopologyLevel: rack}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: encoder
  annotations: {kai.scheduler/skip-podgrouper: "true"}
spec:
  template:
    metadata:
      labels: {kai.scheduler/subgroup-name: encoder}
      annotations: {pod-group-name: transcribe}
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - {name: encode, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: decoders
  annotations: {kai.scheduler/skip-podgrouper: "true"}
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {kai.scheduler/subgroup-name: decoders}
      annotations: {pod-group-name: transcribe}
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - {name: decode, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
---
# A quarter of a card.
apiVersion: v1
kind: Pod
metadata:
  name: listen
  labels: {kai.scheduler/queue: speech}
  annotations: {gpu-fraction: "0.25"}
spec:
  schedulerName: kai-scheduler
  containers:
    - {name: notebook, image: "ubuntu:24.04"}
