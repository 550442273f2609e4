# Written for Koordinator, and run by Muster with `takeOver: [koordinator]`.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: robotics
  labels: {quota.scheduling.koordinator.sh/is-parent: "true"}
spec:
  min: {nvidia.com/gpu: 8}
  max: {nvidia.com/gpu: 16}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: grasping
  labels: {quota.scheduling.koordinator.sh/parent: robotics}
spec:
  min: {nvidia.com/gpu: 4}
  max: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: ClusterNetworkTopology
metadata: {name: default}
spec:
  networkTopologySpec:
    - {topologyLayer: Zone, labelKey: [topology.kubernetes.io/zone]}
    - {topologyLayer: Rack, parentTopologyLayer: Zone, labelKey: [example.com/rack]}
    - {topologyLayer: NodeTopologyLayer, parentTopologyLayer: Rack}
---
# Two gangs in one group: the learner and the actors start together or not at all, in one rack.
apiVersion: batch/v1
kind: Job
metadata: {name: learner}
spec:
  template:
    metadata:
      labels: {quota.scheduling.koordinator.sh/name: grasping}
      annotations:
        gang.scheduling.koordinator.sh/name: learner
        gang.scheduling.koordinator.sh/min-available: "1"
        gang.scheduling.koordinator.sh/groups: '["default/learner", "default/actors"]'
        gang.scheduling.koordinator.sh/network-topology-spec: >-
          {"gatherStrategy": [{"layer": "Rack", "strategy": "MustGather"}]}
    spec:
      schedulerName: koord-scheduler
      restartPolicy: Never
      containers:
        - {name: learn, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: actors}
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {quota.scheduling.koordinator.sh/name: grasping}
      annotations:
        gang.scheduling.koordinator.sh/name: actors
        gang.scheduling.koordinator.sh/min-available: "2"
        gang.scheduling.koordinator.sh/groups: '["default/learner", "default/actors"]'
        gang.scheduling.koordinator.sh/network-topology-spec: >-
          {"gatherStrategy": [{"layer": "Rack", "strategy": "MustGather"}]}
    spec:
      schedulerName: koord-scheduler
      restartPolicy: Never
      containers:
        - {name: act, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
---
# Half of a card. Muster's webhook rewrites the request.
apiVersion: v1
kind: Pod
metadata:
  name: viewer
  labels: {quota.scheduling.koordinator.sh/name: grasping}
spec:
  schedulerName: koord-scheduler
  containers:
    - name: render
      image: ubuntu:24.04
      resources:
        limits: {koordinator.sh/gpu-core: 50, koordinator.sh/gpu-memory-ratio: 50}
