# Four nodes and two teams, for `muster simulate replay -f`.
apiVersion: v1
kind: Node
metadata: {name: gpu-0}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8"}
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: language}
spec:
  guarantee: {nvidia.com/gpu: 20}
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  guarantee: {nvidia.com/gpu: 12}
  minRuntime: 10m
