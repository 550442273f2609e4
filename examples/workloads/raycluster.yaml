# The head and `minReplicas` workers start together. The third worker starts when it fits.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  headGroupSpec:
    template:
      spec:
        schedulerName: muster
        containers:
          - name: head
            image: rayproject/ray:2.46.0
            resources:
              requests: {cpu: 1}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 3
      minReplicas: 2
      maxReplicas: 8
      template:
        spec:
          schedulerName: muster
          containers:
            - name: worker
              image: rayproject/ray:2.46.0-gpu
              resources:
                limits: {nvidia.com/gpu: 1}
