# The PodGroup of scheduler-plugins. Two of the three pods start together, and the third if it fits.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: fold}
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata: {name: fold}
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: fold}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - {name: work, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
