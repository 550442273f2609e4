# A master and three workers, which start together.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: torch}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: pytorch
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: muster
          containers:
            - name: pytorch
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
