# Ten completions, four at a time. The first four start together, and the last two start alone.
apiVersion: batch/v1
kind: Job
metadata: {name: sweep}
spec:
  completions: 10
  parallelism: 4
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
