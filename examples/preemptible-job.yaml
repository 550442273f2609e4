# A Job that may borrow GPUs. An eviction does not count as a failure, so its pods are made again and
# wait for room. Muster stops it for good once it has run for two hours at a stretch.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations:
    muster.sh/max-runtime: 2h
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels:
        muster.sh/queue: language
        muster.sh/group: finetune
      annotations:
        muster.sh/min-member: "2"
    spec:
      schedulerName: muster
      restartPolicy: Never
      # The time between SIGTERM and SIGKILL, in which to save a checkpoint.
      terminationGracePeriodSeconds: 120
      containers:
        - name: finetune
          image: ubuntu:24.04
          command: [sleep, "600"]
          resources:
            limits: {nvidia.com/gpu: 4}
