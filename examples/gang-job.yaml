# Four pods of eight GPUs, which start together or not at all.
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completions: 4
  parallelism: 4
  completionMode: Indexed
  template:
    metadata:
      labels:
        muster.sh/queue: vision
        muster.sh/group: train
      annotations:
        muster.sh/min-member: "4"
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: ubuntu:24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 8}
