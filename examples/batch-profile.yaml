# With the profile `nightly` of docs/colocation/profiles.md in the settings, this Job's pods become batch pods.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: scavenger}
value: -10
preemptionPolicy: Never
---
apiVersion: v1
kind: Namespace
metadata:
  name: reports
  labels: {example.com/tier: batch}
---
# Nothing in it knows of Muster.
apiVersion: batch/v1
kind: Job
metadata: {name: monthly, namespace: reports}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: add-up
          image: ubuntu:24.04
          command: [sleep, "60"]
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
            limits: {memory: 3Gi}
