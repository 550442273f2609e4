# The same PodGroup in its older API group, which Koordinator still uses.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: PodGroup
metadata: {name: dock}
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata: {name: dock}
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {pod-group.scheduling.sigs.k8s.io: dock}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - {name: work, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
