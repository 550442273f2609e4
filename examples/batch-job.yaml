# Four pods that run on what services leave unused. See docs/colocation.md.
apiVersion: batch/v1
kind: Job
metadata: {name: crunch}
spec:
  parallelism: 4
  completions: 4
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations: {muster.sh/min-member: "1"}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, "600"]
          resources:
            limits: {kubernetes.io/batch-cpu: 2000, kubernetes.io/batch-memory: 1Gi}
