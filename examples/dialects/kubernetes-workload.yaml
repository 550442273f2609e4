# Kubernetes 1.35, with the feature gate GenericWorkload and scheduling.k8s.io/v1alpha1 turned on.
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: anneal}
spec:
  podGroups:
    - name: workers
      policy: {gang: {minCount: 2}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: anneal}
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      schedulerName: muster
      workloadRef: {name: anneal, podGroup: workers}
      restartPolicy: Never
      containers:
        - {name: work, image: "ubuntu:24.04", resources: {limits: {nvidia.com/gpu: 1}}}
