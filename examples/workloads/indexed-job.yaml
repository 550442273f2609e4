# Four ranks that start together. Muster's keys go on the Job. If Muster needs the room it suspends
# the Job, which spends no retry.
apiVersion: batch/v1
kind: Job
metadata:
  name: indexed
  annotations: {muster.sh/max-runtime: 12h}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: ubuntu:24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 1}
