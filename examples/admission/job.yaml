# Muster admits it, and the cluster's own scheduler places its pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: queued
  labels: {muster.sh/queue: vision}
  annotations:
    # Optional: it may start with as few as two pods at once.
    muster.sh/min-parallelism: "2"
spec:
  # The webhook sets this if it is left out.
  suspend: true
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: ubuntu:24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 1}
