# Each cluster of the service is a gang of its head and two workers.
apiVersion: ray.io/v1
kind: RayService
metadata: {name: chat}
spec:
  serveConfigV2: |
    applications:
      - {name: chat, import_path: "chat:app"}
  rayClusterConfig:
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
        replicas: 2
        template:
          spec:
            schedulerName: muster
            containers:
              - name: worker
                image: rayproject/ray:2.46.0-gpu
                resources:
                  limits: {nvidia.com/gpu: 1}
