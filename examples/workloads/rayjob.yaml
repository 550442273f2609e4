# The head and one replica of two hosts start together. KubeRay lets a RayJob be suspended only if
# it has `shutdownAfterJobFinishes`.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: rollout}
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
        replicas: 1
        numOfHosts: 2
        template:
          spec:
            schedulerName: muster
            containers:
              - name: worker
                image: rayproject/ray:2.46.0-gpu
                resources:
                  limits: {nvidia.com/gpu: 1}
