# One gang of five: a coordinator, and two Jobs of two workers each.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: slices}
spec:
  replicatedJobs:
    - name: coordinator
      template:
        spec:
          template:
            spec:
              schedulerName: muster
              restartPolicy: Never
              containers:
                - name: coordinate
                  image: ubuntu:24.04
                  command: [sleep, "10"]
                  resources:
                    requests: {cpu: 1}
    - name: workers
      replicas: 2
      template:
        spec:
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
