# Apply on the manager. It runs in whichever worker cluster first has room for it.
apiVersion: batch/v1
kind: Job
metadata:
  name: anywhere
  labels: {muster.sh/queue: vision}
spec:
  # The webhook sets these two for the queues in dispatch.queues.
  suspend: true
  managedBy: muster.sh/dispatch
  completions: 2
  parallelism: 2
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
