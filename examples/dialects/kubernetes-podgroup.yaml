# Kubernetes 1.36, with scheduling.k8s.io/v1alpha2 and its feature gates turned on. In 1.37 the
# version is v1beta1. Two of the three pods start together, and all are in one rack.
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: quench}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  schedulingConstraints:
    topology: [{key: example.com/rack}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: quench}
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      schedulerName: muster
      schedulingGroup: {podGroupName: quench}
      restartPolicy: Never
      containers:
        - {name: work, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
